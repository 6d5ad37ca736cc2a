"""Decides which of a lap's functions are the calls, and gives each its share of the GPU's work.

A call is the outermost function that does not merely drive others. `docs/profiling.md` has the
rules. A kernel that no call launches is a call by itself.
"""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from passblame_runner import sites
from passblame_runner.laps import Call, Work
from passblame_runner.timer import roles
from passblame_runner.timer.model import Activity, Form, Function, Span
from passblame_runner.timer.roles import Role

_body_at = lru_cache(maxsize=4096)(sites.body_at)


@dataclass
class _Inside:
    """What is known of all that ran in a span."""

    own: bool = False
    checks: bool = False
    best: Role = Role.SUITE  # of the functions in it that launch the project's kernels
    takes_tensors: bool = False  # one of those does, that is no kernel
    reference: bool = False
    first: Span | None = None  # the first function in it that launches one


@dataclass
class _Occurrence:
    call: Call  # with no work
    span: Span | None = None
    work: list[Activity] = field(default_factory=list)


class Attribution:
    def __init__(self, spans: Sequence[Span], activities: Sequence[Activity]) -> None:
        self._spans = spans
        self._firsts = [span.first_node + span.applied for span in spans]
        self._placed = list(self._place(activities))
        self._inside = {span: _Inside() for span in spans}
        for activity, home, _ in self._placed:
            if home and activity.own:
                self._inside[home].own = True
        for span in reversed(spans):
            self._tell_parent(span)
        self._owners: dict[Span | None, Span | None] = {None: None}
        for span in spans:
            self._owners[span] = self._owners[span.parent] or (None if self._drives(span) else span)
        self._occurrences = self._gather()

    def functions(self) -> set[Function]:
        """Those that are calls and keep the GPU busy."""
        spans = (each.span for each in self._occurrences)
        return {span.function for span in spans if span and span.function}

    def kernels(self) -> dict[str, str]:
        launched = {span.function for span in self._spans if span.form is Form.LAUNCH}
        return {each.name: _body_at(each.location) or "" for each in launched if each}

    def calls(self) -> list[Call]:
        alike: dict[object, list[Call]] = {}
        for each in self._occurrences:
            forward = [activity for activity in each.work if activity.node is None]
            work = [Work(a.name, a.own, a.node is not None, 1, a.us) for a in each.work]
            call = replace(each.call, us=_busy(each.work), forward_us=_busy(forward))
            call = replace(call, work=tuple(work))
            alike.setdefault(call.key, []).append(call)
        return [_together(calls) for calls in alike.values()]

    def _place(
        self, activities: Sequence[Activity]
    ) -> Iterator[tuple[Activity, Span | None, Span | None]]:
        """Each with the span that it is done for, and the `do_bench` that it is done in."""
        for activity in activities:
            span = None if activity.span is None else self._spans[activity.span]
            home = span if activity.node is None else self._maker(activity.node)
            if any(map(_is_ignored, (*_outwards(span), *_outwards(home)))):
                continue
            if span and span.form is Form.LAUNCH and activity.kernel == _name(span):
                activity = replace(activity, name=activity.kernel, own=True)  # in place of an op
            bench = next((each for each in _outwards(span) if each.form is Form.BENCH), None)
            yield activity, home, bench

    def _maker(self, node: int) -> Span | None:
        """The innermost span in which autograd made this node."""
        after = bisect.bisect_right(self._firsts, node)
        until = bisect.bisect_right(self._firsts, node + 1)
        for span in self._spans[after:until]:
            if span.first_node == node:
                return span
        last = self._spans[after - 1] if after else None
        return next((s for s in _outwards(last) if s.first_node <= node < s.end_node), None)

    def _tell_parent(self, span: Span) -> None:
        own, function = self._inside[span], span.function
        own.checks |= span.form is Form.BENCH or bool(function and function.checks)
        if span.parent is None:
            return
        outer = self._inside[span.parent]
        outer.checks |= own.checks
        outer.reference |= not own.own and roles.may_be_reference(_name(span))
        if own.own:
            outer.own = True
            outer.best = max(outer.best, own.best, function.role if function else Role.SUITE)
            if span.form is Form.FUNCTION:
                outer.takes_tensors |= own.takes_tensors or span.takes_tensors
                outer.first = span

    def _drives(self, span: Span) -> bool:
        """Whether it is the test's own doing, or a library's on the way to the project."""
        function, inside = span.function, self._inside[span]
        if function is None or inside.checks:
            return True
        if span.form is Form.LAUNCH:
            return False
        if function.role is Role.SUITE and (inside.reference or not span.takes_tensors):
            return True
        return inside.best > function.role or (not span.takes_tensors and inside.takes_tensors)

    def _gather(self) -> list[_Occurrence]:
        described = self._describe()
        found: dict[object, _Occurrence] = {}
        benched: dict[Span, list[tuple[Activity, _Occurrence | None]]] = {}
        for activity, home, bench in self._placed:
            owner, occurrence = self._owners[home], None
            if owner:
                occurrence = found.setdefault(owner, _Occurrence(described[owner], owner))
            elif activity.own or activity.launch in found:
                alone = _Occurrence(_launched_directly(activity, home))
                occurrence = found.setdefault(activity.launch, alone)
            if bench:
                benched.setdefault(bench, []).append((activity, occurrence))
            elif occurrence:
                occurrence.work.append(activity)
        for bench, parts in benched.items():
            named = sorted(parts, key=lambda part: not part[0].own)
            if first := next((occurrence for _, occurrence in named if occurrence), None):
                work = [activity for activity, _ in parts]
                found[bench] = _Occurrence(replace(first.call, benched=True), None, work)
        return [each for each in found.values() if each.work]

    def _describe(self) -> dict[Span, Call]:
        described, makers = {}, dict[int, str]()
        for span in (each for each in self._spans if self._owners[each] is each):
            named = span
            # A decorator's wrapper has the same name for every function.
            while "<" in _name(named) and (inner := self._inside[named].first):
                named = inner
            assert named.function
            function = named.function
            sizes = {each.address: each.size for each in (*span.inputs, *span.outputs)}
            fed_by = {makers[each.address] for each in span.inputs if each.address in makers}
            described[span] = Call(
                function=function.name,
                module=function.module,
                location=function.location,
                body=_body_at(function.location),
                inputs=tuple(each.text for each in span.inputs),
                outputs=tuple(each.text for each in span.outputs),
                scalars=(*named.scalars, f"strided tensors={sum(t.strided for t in span.inputs)}"),
                size=sum(sizes.values()),
                fed_by=tuple(sorted(fed_by)),
            )
            written = span.inputs if span.form is Form.LAUNCH else span.outputs
            makers |= {each.address: function.name for each in written}
        return described


def _launched_directly(activity: Activity, home: Span | None) -> Call:
    """Its arguments are not known, so the largest tensor at hand stands for them."""
    held = next((span.held for span in _outwards(home) if span.held), ())
    return Call(activity.name, inputs=tuple(each.text[each.text.index("[") :] for each in held))


def _outwards(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.parent


def _name(span: Span) -> str:
    return span.function.name if span.function else ""


def _is_ignored(span: Span) -> bool:
    if (function := span.function) is None:
        return span.form is Form.IGNORED
    own = span.form is Form.FUNCTION and function.role is Role.SUITE and not function.checks
    return own and span.takes_tensors and roles.is_reference(function.name)


def _busy(activities: Sequence[Activity]) -> float:
    """Work that overlaps, on several streams, counts once."""
    total, until = 0.0, 0.0
    for each in activities:
        total += max(0.0, each.us - max(0.0, until - each.start))
        until = max(until, each.start + each.us)
    return round(total, 3)


def _together(calls: Sequence[Call]) -> Call:
    work: dict[tuple[str, bool, bool], list[float]] = {}
    for each in (each for call in calls for each in call.work):
        work.setdefault((each.name, each.own, each.backward), []).append(each.us)
    return replace(
        calls[0],
        count=len(calls),
        us=sum(call.us for call in calls),
        forward_us=sum(call.forward_us for call in calls),
        work=tuple(Work(*key, len(times), round(sum(times), 3)) for key, times in work.items()),
    )
