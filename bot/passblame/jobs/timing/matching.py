"""Matches one test's calls on head with those on base, through renames, fusions and splits."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from passblame_runner.laps import Call

MORE_BYTES = 1.05  # beyond this, a test that was edited asks more of head than it did of base


@dataclass(frozen=True)
class Match:
    base: tuple[Call, ...]  # none, if there is nothing to compare with
    head: tuple[Call, ...]
    forward_only: bool = False  # the test runs the backward on one side alone

    @property
    def own(self) -> bool:
        return any(call.own for call in (*self.base, *self.head))


# What may show two calls to be the same, the surest first.
_KEYS: Sequence[Callable[[Call], Hashable]] = (
    lambda call: call.key,
    lambda call: (call.function, call.inputs, call.backward),
    lambda call: call.function,
    lambda call: call.body if call.own else None,
    lambda call: frozenset(each.name for each in call.work if each.own) or None,
)


def match(base: Sequence[Call], head: Sequence[Call], edited: bool) -> list[Match]:
    """Of the calls that launch the project's kernels on a side. `edited` is the test's file."""
    old, new, found = list(base), list(head), list[Match]()
    for key in _KEYS:
        waiting: dict[Hashable, list[Call]] = {}
        for call in old:
            waiting.setdefault((call.benched, key(call)), []).append(call)
        taken = set()
        for call in (each for each in new if key(each) is not None):
            others = waiting.get((call.benched, key(call)), [])
            if other := next((o for o in others if _comparable([o], [call], edited)), None):
                others.remove(other)
                found.append(Match((other,), (call,)))
                taken |= {id(other), id(call)}
        old, new = ([each for each in side if id(each) not in taken] for side in (old, new))
    for given in dict.fromkeys(map(_given, new)):
        before, after = (_rest(side, given) for side in (old, new))
        if before and any(c.own for c in (*before, *after)) and _comparable(before, after, edited):
            found.append(Match(tuple(before), tuple(after)))
            old = [call for call in old if call not in before]
            new = [call for call in new if call not in after]
    found = _with_fused(found, old, head)
    found += [Match((), (call,)) for call in new]
    return [
        replace(each, forward_only=edited and _one_backward(each)) for each in found if each.own
    ]


def _given(call: Call) -> tuple[object, ...]:
    return call.benched, call.inputs[:1]


def _rest(calls: Sequence[Call], given: tuple[object, ...]) -> list[Call]:
    """What is left on the same largest tensor. Torch alone counts only where it took over."""
    alike = [call for call in calls if _given(call) == given]
    return [call for call in alike if call.own] or alike


def _comparable(base: Sequence[Call], head: Sequence[Call], edited: bool) -> bool:
    """What an unchanged test asks is the same, whatever head makes of its arguments."""
    if _given(base[0]) != _given(head[0]):
        return False
    before, after = (
        dict(each.partition("=")[::2] for call in side for each in call.scalars)
        for side in (base, head)
    )
    same = all(before.get(name, value) == value for name, value in after.items())
    more = max(call.size for call in head) > MORE_BYTES * sum(call.size for call in base)
    return not edited or (same and not more)


def _with_fused(found: list[Match], gone: Sequence[Call], head: Sequence[Call]) -> list[Match]:
    """A function that head no longer calls may have gone into the one before or after it."""
    still = {call.function for call in head}
    for call in (each for each in gone if each.own and each.function not in still):
        for at, each in enumerate(found):
            chained = (call.function in o.fed_by or o.function in call.fed_by for o in each.base)
            if each.own and each.base[0].benched == call.benched and any(chained):
                found[at] = replace(each, base=(*each.base, call))
                break
    return found


def _one_backward(found: Match) -> bool:
    sides = {any(call.backward for call in side) for side in (found.base, found.head) if side}
    return len(sides) > 1
