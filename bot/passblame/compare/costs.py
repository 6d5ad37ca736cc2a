"""Base's binaries and times against head's: `resources` and `slowdown` findings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from passblame.compare.calls import are_sound, call_ids, has_pace, slower_kernels
from passblame.compare.identity import Ids, problem_ids
from passblame.compare.matching import Occurrence
from passblame.compare.model import Basis, Change, SlowerCall
from passblame.results import Results, Section
from passblame_runner import losses
from passblame_runner.matching import Key, MatchedLaunch, Matcher, key_of
from passblame_runner.records import (
    PAIRING,
    TORCH,
    TORCH_COMPILE,
    Ask,
    Attribution,
    Confidence,
    Culprit,
    Kind,
    Launch,
    Owner,
    Pace,
    Pair,
    Problem,
    Timed,
    Timing,
)

MAX_EXPLAINED = 20  # causes that one follow-up job is asked to search for


class Changes:
    def __init__(
        self, base: Section | None, head: Section, follow_up: Results | None, calls: Sequence[Timed]
    ) -> None:
        self._followed, self._calls = follow_up is not None, calls
        follow_up = follow_up or Results(())
        self.pairs: dict[Key, Pair] = {
            (pair.test, pair.kernel, pair.ordinal): _checked(pair)
            for pair in follow_up.side(PAIRING).pairs
        }
        # A follow-up that times lets the autotuner choose, so its launches are the ones that count.
        paired = {test for test, _, _ in self.pairs}
        if base and paired and not follow_up.side("base").complete:
            paired &= {launch.test for launch in follow_up.side("base").launches}

        def launches(first: Section | None, name: str) -> list[Launch]:
            again = [each for each in follow_up.side(name).launches if each.test in paired]
            return [*(x for x in (first.launches if first else ()) if x.test not in paired), *again]

        self.matcher = Matcher(launches(base, "base"), launches(head, "head"))
        used = _compilers(base) | _compilers(head)
        self.one_compiler = _build(base, used) == _build(head, used)
        self._one_torch = _torch(base) == _torch(head)

    @cached_property
    def _changed(self) -> dict[Key, MatchedLaunch]:
        return {
            key_of(head): self.matcher.match(base, head)
            for head, base in self.matcher.launches()
            # Most launches are unchanged, and a dataclass's own `!=` is several times slower.
            if base and (self.pairs or vars(base.resources) != vars(head.resources))
        }

    @cached_property
    def _causes(self) -> dict[tuple[object, ...], tuple[Key, Attribution]]:
        causes: dict[tuple[object, ...], tuple[Key, Attribution]] = {}
        for key, pair in self.pairs.items():
            found = {Kind.RESOURCES: pair.resources_cause, Kind.SLOWDOWN: pair.time_cause}
            for kind, attribution in found.items():
                if attribution and key in self._changed:
                    causes[(kind, *self._changed[key].cause)] = key, attribution
        return causes

    def occurrences(self) -> Iterator[Occurrence]:
        slower = set()
        for call in (each for each in self._calls if has_pace(each, Pace.SLOWER)):
            found, kernel = self._slower_call(call)
            slower |= {kernel.cause} if kernel else set()
            yield found
        # A launch answers for itself only where no call of its kernel was timed.
        timed = self._kernels_in(lambda call: bool(call.timing) or call.ask is Ask.ONLY_TESTS)
        faster = self._kernels_in(lambda call: has_pace(call, Pace.FASTER))
        for key, matched in self._changed.items():
            timing = None if _in_test(matched.head) in timed else self._timing(key)
            if timing and timing.pace is Pace.SLOWER:
                found = self._occurrence(Kind.SLOWDOWN, key, matched)
                slower |= {matched.cause} if found.basis is not Basis.RETUNED else set()
                yield found
        for key, matched in self._changed.items():
            # A slowdown shows its own resources. A launch that does not fit has its own problem.
            if (
                not matched.guide
                or matched.cause in slower
                or matched.retuned
                or not matched.after.blocks
                or _in_test(matched.head) in faster
            ):
                continue
            timing, found = self._timing(key), self._occurrence(Kind.RESOURCES, key, matched)
            if found.change and found.change.losses and not (timing and timing.pace is Pace.FASTER):
                yield found

    def _kernels_in(self, wanted: Callable[[Timed], bool]) -> set[tuple[str, str]]:
        calls = filter(wanted, self._calls)
        return {(call.test, part.name) for call in calls for part in call.parts if part.own}

    @cached_property
    def _by_test(self) -> dict[tuple[str, str], list[tuple[Key, MatchedLaunch]]]:
        found: dict[tuple[str, str], list[tuple[Key, MatchedLaunch]]] = {}
        for key, matched in self._changed.items():
            if not matched.identical and not matched.head.stages:
                found.setdefault(_in_test(matched.head), []).append((key, matched))
        return found

    def _slower_call(self, call: Timed) -> tuple[Occurrence, MatchedLaunch | None]:
        """A kernel that bears most of the loss names the finding, in all calls that launch it."""
        assert call.timing
        words, own = f"`{call.function}` is {call.timing.ratio - 1:.1%} slower", call_ids(call)
        launches = [
            x for p in slower_kernels(call) for x in self._by_test.get((call.test, p.name), ())
        ]
        launches.sort(key=lambda each: -(t.ratio if (t := self._timing(each[0])) else 0))
        for key, matched in () if call.ask else launches:
            found = self._occurrence(Kind.SLOWDOWN, key, matched)
            assert found.change
            # The calls' timers tune for themselves, so another run's choice says nothing of them.
            if found.basis is not Basis.RETUNED:
                return replace(
                    found,
                    ids=Ids(found.ids.id, (own.id,)),
                    problem=replace(found.problem, message=words),
                    change=replace(found.change, timing=call.timing),
                    call=SlowerCall(call, found.change.attribution),
                    rank=(found.rank[0], -call.timing.ratio),
                ), matched
        attribution = Attribution(Owner.PR)
        if call.ask:
            attribution = Attribution(Owner.UNKNOWN)
        elif not (self.one_compiler and self._one_torch):
            attribution = Attribution(Owner.UNKNOWN, reason="the sides' compilers or torch differ")
        return Occurrence(
            ids=own,
            basis=Basis.OTHER_ARGUMENTS if call.ask else Basis.RIGHT_ON_BASE,
            test=call.test,
            problem=Problem(Kind.SLOWDOWN, words),
            location=call.location,
            call=SlowerCall(call, attribution),
            rank=(False, -call.timing.ratio),
        ), None

    def explained(self, occurrence: Occurrence) -> Occurrence:
        """A launch that fitted on base and is over a limit on head gets its cause."""
        if occurrence.problem.kind is not Kind.RESOURCES or occurrence.launch is None:
            return occurrence
        key = key_of(occurrence.launch)
        matched = self._changed.get(key)
        if matched is None or not matched.guide or matched.after.blocks:
            return occurrence
        found = self._occurrence(Kind.RESOURCES, key, matched)
        own = occurrence.problem
        problem = replace(
            found.problem, message=own.message, fault=own.fault, fails_test=own.fails_test
        )
        return replace(found, basis=occurrence.basis, problem=problem, retried=occurrence.retried)

    def tests_to_explain(self, shown: set[str]) -> tuple[str, ...]:
        """One for each cause. `shown` holds the kernels that have an open finding of resources."""
        tests: dict[object, str] = {}
        for matched in sorted(
            self._changed.values(), key=lambda each: each.head.kernel not in shown
        ):
            # When the kernel and the compiler both changed, only crossing them tells whose it is.
            unclear = not matched.same_kernel and not self.one_compiler
            searchable = matched.guide and not matched.retuned and not matched.head.stages
            if searchable and (unclear or matched.head.kernel in shown):
                tests.setdefault(matched.cause, matched.head.test)
        return tuple(sorted(set(list(tests.values())[:MAX_EXPLAINED])))

    def _timing(self, key: Key) -> Timing | None:
        return self.pairs[key].timing if key in self.pairs else None

    def _occurrence(self, kind: Kind, key: Key, matched: MatchedLaunch) -> Occurrence:
        before, after, launch = matched.before, matched.after, matched.head
        searched, attribution = self._causes.get((kind, *matched.cause)) or (
            None,
            self._guess(matched),
        )
        if launch.generator == TORCH_COMPILE and not (self._one_torch or matched.same_kernel):
            attribution = _regenerated(matched)
        lost = losses.losses(before, after)
        on_purpose = attribution.owner not in (Owner.COMPILER, Owner.BOTH)
        if kind is Kind.RESOURCES and on_purpose and after.blocks:
            lost = losses.grave_losses(before, after)
        fields, timing = tuple(dict.fromkeys(rule.field for rule in lost)), self._timing(key)
        words = [f"{name} {getattr(before, name)} -> {getattr(after, name)}" for name in fields]
        if kind is Kind.SLOWDOWN and timing:
            words.insert(0, f"{timing.ratio - 1:.1%} slower")
        problem = Problem(
            kind,
            ", ".join(words),
            attribution.culprit,
            fault=fields[0].replace("_", "-") if fields and kind is Kind.RESOURCES else None,
            ir_diff=attribution.ir_diff,
        )
        return Occurrence(
            ids=problem_ids(launch, problem),
            basis=Basis.RETUNED if attribution.owner is Owner.AUTOTUNER else Basis.RIGHT_ON_BASE,
            test=launch.test,
            problem=problem,
            location=launch.location,
            launch=launch,
            change=Change(before, after, fields, attribution, timing),
            rank=(searched != key, -timing.ratio if timing else 0),
        )

    def _guess(self, matched: MatchedLaunch) -> Attribution:
        """What the records alone say."""
        reason = "the follow-up job gave no answer" if self._followed else None
        if matched.retuned:
            return Attribution(Owner.AUTOTUNER if self.one_compiler else Owner.UNKNOWN)
        if matched.same_kernel and matched.before.binary != matched.after.binary:
            return Attribution(Owner.COMPILER, reason=reason)
        if self.one_compiler:
            return Attribution(Owner.PR)
        return Attribution(Owner.UNKNOWN, reason=reason)


def _regenerated(matched: MatchedLaunch) -> Attribution:
    """To Triton's searches, another torch's kernel looks like the pull request's own edit."""
    if matched.head.origin and matched.head.origin == matched.base.origin:
        generator = Culprit(None, Confidence.LOCATED, TORCH_COMPILE, compiler=TORCH)
        return Attribution(Owner.COMPILER, generator)
    return Attribution(Owner.UNKNOWN, reason="both torch and the compiled function have changed")


def _in_test(launch: Launch) -> tuple[str, str]:
    """As a timed call names its kernels."""
    return launch.test, launch.kernel.rpartition(".")[2]


def _torch(side: Section | None) -> str | None:
    return side.environment.packages.get(TORCH) if side and side.environment else None


def _compilers(side: Section | None) -> set[str]:
    it = side and side.environment
    return {it.compiler, *(each.name for each in it.compilers)} if it else set()


def _build(side: Section | None, names: set[str]) -> dict[str, tuple[str | None, ...]]:
    """A compiler built from source keeps its release number, but its package names the commit."""
    if side is None or (it := side.environment) is None:
        return {}
    return {name: (it.compiler_named(name).version, it.packages.get(name)) for name in names}


def _checked(pair: Pair) -> Pair:
    if are_sound(pair.timing, pair.alone_us or 0):
        return pair
    return replace(pair, timing=None, alone_us=None)
