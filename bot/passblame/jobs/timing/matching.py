"""Matches one test's calls on head with those on base, through renames, fusions and splits.

That two calls are the same one does not say that the test asks the same of them. A match says both.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from passblame_runner.laps import Call
from passblame_runner.records import Ask

SOME_OVERLAP = 0.95  # a call's time over that of its launches together; arbitrary


@dataclass(frozen=True)
class Edit:
    """What is known of the change, for one test."""

    test: bool = False  # the suite's code that it runs, or the values that this reads
    only_tests: bool = False  # the sides differ in nothing else
    guessed: bool = False  # base's test is taken for it only because it is gone


@dataclass(frozen=True)
class Match:
    base: tuple[Call, ...]  # none, if there is nothing to compare with
    head: tuple[Call, ...]
    forward_only: bool = False  # the test runs the backward on one side alone
    ask: Ask | None = None  # None if a change of time is the project's

    @property
    def own(self) -> bool:
        return any(call.own for call in (*self.base, *self.head))

    @property
    def loses_streams(self) -> bool:
        """Whether base has more, which overlap in use for all we know, and did not when timed."""
        base, head = (max(call.streams for call in side) for side in (self.base, self.head))
        apart = sum(each.us for call in self.base for each in call.work)
        return head < base and sum(call.us for call in self.base) > SOME_OVERLAP * apart

    @property
    def growth(self) -> float:
        """How much longer head may take, for being given larger tensors."""
        base, head = (max(call.size for call in side) for side in (self.base, self.head))
        return max(1, head / base) if self.ask and base else 1


Key = Callable[[Call], Hashable]
# What may show two calls to be the same, the surest first.
_SAME_CALL: Sequence[Key] = (
    lambda call: (call.function, call.inputs, call.outputs, call.scalars, call.backward),
    lambda call: (call.function, call.inputs, call.scalars),
    lambda call: (call.function, call.inputs, call.backward),
)
_SAME_FUNCTION: Sequence[Key] = (
    lambda call: call.function,
    lambda call: call.body if call.own else None,
    lambda call: frozenset(each.name for each in call.work if each.own) or None,
)


def match(base: Sequence[Call], head: Sequence[Call], edit: Edit) -> list[Match]:
    """Of the calls that launch the project's kernels on a side."""
    left = _Left(list(base), list(head))
    found = left.pair([*_SAME_CALL, *_SAME_FUNCTION], _largest)
    found += left.lump(_largest)
    if not edit.guessed:
        found += left.pair(_SAME_FUNCTION, _benched)
    found = _with_split(_with_fused(found, left, head), left, base)
    if not edit.test:  # it asks the same, whatever the project makes of that
        found += left.lump(_benched)
    found = [_with_ask(each, edit) for each in found]
    return [each for each in (*found, *(Match((), (call,)) for call in left.head)) if each.own]


def _benched(call: Call) -> Hashable:
    return call.benched


def _largest(call: Call) -> Hashable:
    return call.benched, call.inputs[:1]


@dataclass
class _Left:
    """The calls that have no match yet."""

    base: list[Call]
    head: list[Call]

    def pair(self, keys: Sequence[Key], within: Key) -> list[Match]:
        found = []
        for key in keys:
            waiting: dict[Hashable, list[Call]] = {}
            for call in self.base:
                waiting.setdefault((within(call), key(call)), []).append(call)
            pairs = [
                Match((others.pop(0),), (call,))
                for call in self.head
                if key(call) is not None and (others := waiting.get((within(call), key(call))))
            ]
            found += self.take(pairs)
        return found

    def lump(self, within: Key) -> list[Match]:
        """All that is left, as one call. Torch alone counts only where it took over."""

        def rest(side: Sequence[Call], which: Hashable) -> tuple[Call, ...]:
            alike = tuple(call for call in side if within(call) == which)
            return tuple(call for call in alike if call.own) or alike

        groups = dict.fromkeys(map(within, self.head))
        lumps = (Match(rest(self.base, each), rest(self.head, each)) for each in groups)
        return self.take([each for each in lumps if each.base and each.own])

    def take(self, found: list[Match]) -> list[Match]:
        taken = {id(call) for each in found for call in (*each.base, *each.head)}
        self.base = [call for call in self.base if id(call) not in taken]
        self.head = [call for call in self.head if id(call) not in taken]
        return found


def _feeds(first: Call, second: Call) -> bool:
    return first.benched == second.benched and first.function in second.fed_by


def _with_fused(found: list[Match], left: _Left, head: Sequence[Call]) -> list[Match]:
    """A function that head no longer calls may have gone into one before, after or beside it.

    Torch alone counts only if it came before, since what comes after may be the test's check.
    """
    still = {call.function for call in head}
    for call in [each for each in left.base if each.function not in still]:
        for at, each in enumerate(found):
            before = any(_feeds(call, other) for other in each.base)
            after = any(_feeds(other, call) for other in each.base)
            beside = _takes_over(each.head, each.base, call)
            if each.own and (before or (call.own and (after or beside))):
                (found[at],) = left.take([replace(each, base=(*each.base, call))])
                break
    return found


def _with_split(found: list[Match], left: _Left, base: Sequence[Call]) -> list[Match]:
    """A new function is part of an old one if that now takes or gives other tensors for it."""
    known = {call.function for call in base}
    for call in [each for each in left.head if each.own and each.function not in known]:
        for at, each in enumerate(found):
            old, new = each.base[0], each.head[0]
            before = _feeds(call, new) and old.inputs != new.inputs
            after = _feeds(new, call) and old.outputs != new.outputs
            if before or after or _takes_over(each.base, each.head, call):
                (found[at],) = left.take([replace(each, head=(*each.head, call))])
                break
    return found


def _takes_over(whole: Sequence[Call], parts: Sequence[Call], call: Call) -> bool:
    """Whether `whole` is given the call's largest tensor, beside those that `parts` are given."""
    more, fewer = (Counter(t for each in side for t in each.inputs) for side in (whole, parts))
    return call.benched == whole[0].benched and any(t in more - fewer for t in call.inputs[:1])


def _with_ask(found: Match, edit: Edit) -> Match:
    backwards = {any(call.backward for call in side) for side in (found.base, found.head)}
    found = replace(found, forward_only=edit.test and len(backwards) > 1)
    if edit.only_tests and not any(call.in_suite for call in (*found.base, *found.head)):
        return replace(found, ask=Ask.ONLY_TESTS)
    other = edit.guessed or (edit.test and _arguments(found.base) != _arguments(found.head))
    return replace(found, ask=Ask.OTHER) if other else found


def _arguments(calls: Sequence[Call]) -> Hashable:
    """Less their names, and the tensors that the calls hand each other."""
    inside = {tensor for call in calls for tensor in call.outputs if _feeds_any(call, calls)}
    first = max(calls, key=lambda call: call.size).inputs[:1]
    tensors = {tensor for call in calls for tensor in call.inputs} - inside
    values = {each.partition("=")[2] for call in calls for each in call.scalars}
    return frozenset({*first, *tensors}), frozenset(values)


def _feeds_any(call: Call, calls: Sequence[Call]) -> bool:
    return any(_feeds(call, other) for other in calls if other is not call)
