"""Decides which of a lap's functions are the calls, and gives each its share of the GPU's work.

A call is the outermost function that does not merely drive others. `docs/internals/costs.md` has
the rules. A kernel that no call launches is a call by itself.
"""

import bisect
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from passblame_runner import sites
from passblame_runner.laps import Call, Work
from passblame_runner.timer import roles
from passblame_runner.timer.model import Activity, Form, Function, Span
from passblame_runner.timer.roles import Role

_body_at = lru_cache(maxsize=4096)(sites.body_at)
_DRAWS = re.compile(r"aten::(rand|normal|uniform)")


@dataclass
class _Inside:
    """What is known of all that ran in a span."""

    own: bool = False
    busy: bool = False
    draws: bool = False  # random numbers, as set-up does
    checks: bool = False
    suite_checks: bool = False
    suite_launches: bool = False  # a function of the suite is on the way to a kernel, or is one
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
    def __init__(
        self, spans: Sequence[Span], activities: Sequence[Activity], nodes: Collection[int] = ()
    ) -> None:
        """`nodes` are those that autograd ran."""
        self._spans = spans
        self._firsts = [span.first_node + span.applied for span in spans]
        placed = list(self._place(activities))
        self._inside = {span: _Inside() for span in spans}
        for activity, home, _ in placed:
            if home:
                inside = self._inside[home]
                inside.busy, inside.own = True, inside.own or activity.own
                inside.draws |= bool(_DRAWS.match(activity.name))
        for span in reversed(spans):
            self._tell_parent(span)
        self._placed = [x for x in placed if not any(map(self._is_reference, _outwards(x[1])))]
        self._owners = self._find_owners()
        self._backwards = {self._owners[self._maker(node)] for node in nodes}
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
        variants: dict[object, dict[tuple[str, ...], int]] = {}
        for each in self._occurrences:
            call = self._with_work(each)
            known = variants.setdefault(call.key, {})
            call = replace(call, variant=known.setdefault(call.scalars, len(known)))
            alike.setdefault(call.key, []).append(call)
        return [_together(calls) for calls in alike.values()]

    def _with_work(self, occurrence: _Occurrence) -> Call:
        work, span = occurrence.work, occurrence.span
        forward = [activity for activity in work if activity.node is None]
        # A CUDA graph spreads itself over streams as the driver likes.
        streams = {activity.launch: activity.stream for activity in reversed(work)}
        return replace(
            occurrence.call,
            us=_busy(work),
            forward_us=_busy(forward),
            work=tuple(Work(a.name, a.own, a.node is not None, 1, a.us) for a in work),
            backward=len(forward) < len(work) or (span is not None and span in self._backwards),
            streams=len(set(streams.values())),
        )

    def _place(
        self, activities: Sequence[Activity]
    ) -> Iterator[tuple[Activity, Span | None, Span | None]]:
        """Each with the span that it is done for, and the `do_bench` that it is done in."""
        for activity in activities:
            span = None if activity.span is None else self._spans[activity.span]
            home = span if activity.node is None else self._maker(activity.node)
            if any(each.form is Form.IGNORED for each in (*_outwards(span), *_outwards(home))):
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
        of_the_suite = bool(function and function.role is Role.SUITE)
        own.checks |= bool(function and function.checks)
        own.suite_checks |= span.form is Form.BENCH or (of_the_suite and own.checks)
        own.suite_launches |= of_the_suite and own.own
        if span.parent is None:
            return
        outer = self._inside[span.parent]
        outer.checks |= own.checks
        outer.suite_checks |= own.suite_checks
        outer.suite_launches |= own.suite_launches
        outer.busy |= own.busy
        outer.reference |= own.busy and (
            self._is_reference(span) or (not own.own and roles.may_be_reference(_name(span)))
        )
        if own.own and not self._is_reference(span):
            outer.own = True
            outer.best = max(outer.best, own.best, function.role if function else Role.SUITE)
            if span.form is Form.FUNCTION:
                outer.takes_tensors |= own.takes_tensors or span.takes_tensors
                outer.first = span

    def _is_reference(self, span: Span) -> bool:
        """One of the suite's may have kernels of its own, but does not call the project."""
        function, inside = span.function, self._inside[span]
        if function is None or span.form is not Form.FUNCTION or function.checks:
            return False
        own = function.role is inside.best is Role.SUITE
        return own and span.takes_tensors and roles.is_reference(function.name)

    def _find_owners(self) -> dict[Span | None, Span | None]:
        owners: dict[Span | None, Span | None] = {None: None}
        forward = None
        for span in self._spans:
            owners[span] = owners[span.parent] or (None if self._drives(span) else span)
            if span.applied and not owners[span.parent]:
                if _name(span).endswith(".setup_context"):  # the rest of `forward`
                    owners[span] = owners[forward]
                forward = span
        return owners

    def _drives(self, span: Span) -> bool:
        """Whether it is the test's own doing, or a library's on the way to the project."""
        function, inside = span.function, self._inside[span]
        if function is None or inside.suite_checks or inside.best > function.role:
            return True
        if span.form is Form.LAUNCH:
            return False
        if function.role is Role.SUITE:
            return inside.reference or not span.takes_tensors
        # The project may have a harness of its own. Its functions may also check their arguments.
        handed = (word for each in span.scalars for word in each.split("="))
        return (
            (inside.checks and roles.is_checker(function.name))
            or (inside.reference and any(map(roles.is_reference, handed)))
            or (inside.draws and inside.takes_tensors and not span.takes_tensors)
        )

    def _gather(self) -> list[_Occurrence]:
        described = self._describe()
        found: dict[object, _Occurrence] = {}
        benched: dict[Span, list[tuple[Activity, _Occurrence | None]]] = {}
        # All of a CUDA graph's work has one launch, and is named for its first kernel of our own.
        firsts = {each.launch: each for each, _, _ in reversed(self._placed) if each.own}
        for activity, home, bench in self._placed:
            owner, occurrence = self._owners[home], None
            if owner:
                occurrence = found.setdefault(owner, _Occurrence(described[owner], owner))
            elif activity.launch in firsts:
                alone = _Occurrence(_launched_directly(firsts[activity.launch], home))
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
            sizes = {each.address: each.size for each in (*span.inputs, *span.state)}
            fed_by = {makers[each.address] for each in span.inputs if each.address in makers}
            described[span] = Call(
                function=function.name,
                module=function.module,
                location=function.location,
                body=_body_at(function.location),
                inputs=tuple(each.text for each in span.inputs),
                outputs=tuple(each.text for each in span.outputs),
                scalars=(*named.scalars, *_traits(span)),
                in_suite=self._inside[span].suite_launches,
                size=sum(sizes.values()),
                fed_by=tuple(sorted(fed_by)),
            )
            written = span.inputs if span.form is Form.LAUNCH else span.outputs
            makers |= {each.address: function.name for each in written}
        return described


def _launched_directly(activity: Activity, home: Span | None) -> Call:
    """Its arguments are not known, so the largest tensor at hand stands for them."""
    held = next((span.held for span in _outwards(home) if span.held), ())
    inputs = tuple(each.text[each.text.index("[") :] for each in held)
    return Call(activity.name, inputs=inputs, size=sum(t.size for t in held), in_suite=True)


def _traits(span: Span) -> Iterator[str]:
    """Of its tensors, as they count among its scalars."""
    for trait in ("strided", "wants_gradient"):
        if count := sum(getattr(each, trait) for each in span.inputs):
            yield f"{trait}={count} {trait}"


def _outwards(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.parent


def _name(span: Span) -> str:
    return span.function.name if span.function else ""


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
