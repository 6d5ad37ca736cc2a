"""Checks the configs of one call. Each starts from the tensors as the caller gave them."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from passblame_runner.blame.by_execution.judge import Judgement
from passblame_runner.capture.triton.launches import NO_SOURCE, Launches, Trial
from passblame_runner.capture.triton.snapshots import Snapshot, Tensors
from passblame_runner.capture.triton.sources import SourceLaunch, Sources
from passblame_runner.capture.triton.tuning import Tuning, Way, name_of
from passblame_runner.capture.triton.unrestored import ROUNDS_ON_A_GPU, Unrestored
from passblame_runner.recording.configs import Check, Tried, source_ran
from passblame_runner.recording.recorder import OpenLaunch
from passblame_runner.records import UNRESTORED, Kind, Problem, Site
from passblame_runner.semantics import DEFAULT_BUDGET

MAX_GROUPS = 9  # of one call; each costs a copy of the results, a compile and a run of the test
FINE_GROUPS = 3  # that a small difference may start. Mixed precision makes many of those.
NOT_RERUN = "its results differ from the other configs', and the test was not run with it"


@dataclass
class Group:
    """Configs that gave about the same results. Scratch buffers differ for good reasons."""

    names: list[str]
    buffer: str | None  # in which they differ from the first group
    uneven: Sequence[str] = ()  # buffers of which the two write different parts


@dataclass
class _Seen:
    tried: Tried
    results: Snapshot | None = None  # if it was executed whole
    unrestored: list[int] = field(default_factory=list)
    group: Group | None = None


class Trials:
    def __init__(
        self, launches: Launches, sources: Sources, tuning: Tuning, launch: OpenLaunch
    ) -> None:
        self._launches, self._sources, self.tuning, self.launch = launches, sources, tuning, launch
        self.tensors = Tensors(tuning.arguments)
        self.start = self.tensors.take()
        self.groups: list[Group] = []
        self.watched: set[int] = set()  # the tensors that the tuner must leave as they were
        self._results: list[Snapshot] = []  # of each group
        self._by_source: dict[object, _Seen] = {}
        self._reachable: set[object] = set()  # faults of configs that are known to launch

    def whole(self, config: Any) -> None:
        """Compiled, and held against its source."""
        judgements, seen = self.launch.judgements, _Seen(Tried(Check.WHOLE))

        def way(run: Callable[[], Any]) -> Any:
            count = len(judgements)
            with self._trial(Trial.JUDGE):
                kernel = run()
            if len(judgements) > count:  # an empty grid launches nothing
                # With no GPU, its source may have run though its compile cannot be followed.
                or_source = not self._launches.device.real
                seen.tried = Tried(Check.WHOLE, len(judgements) - 1, or_source=or_source)
            if self._launches.device.real or len(judgements) == count or judgements[-1].whole:
                seen.results = self.tensors.take(self.start)
            return kernel

        self.tensors.put(self.start)
        self.launch.configs.launched = name_of(config)
        if not self.tuning.timed_once(config, way):
            seen.tried = Tried(Check.UNFIT)
        else:
            self._look_for_unrestored(config, seen, DEFAULT_BUDGET)
        self._record(config, seen, fits=True)

    def source(self, config: Any, budget: float) -> None:
        """Its source's run, with the fault checks. Configs of one source share it."""
        found: list[_Seen] = []
        ran: list[object] = []

        def way(run: Callable[[], Any]) -> None:
            if (launch := self.asked_by(run)) is None:
                found.append(_Seen(Tried(Check.NONE, reason=f"it was {NO_SOURCE}")))
            elif (key := (launch.identity, config.pre_hook)) in self._by_source:
                found.append(self._by_source[key])
            else:
                self.launch.judgements.append(
                    judgement := launch.run(self._launches.device, budget)
                )
                tried = Tried(Check.SOURCE, len(self.launch.judgements) - 1)
                found.append(
                    _Seen(tried, self.tensors.take(self.start) if judgement.whole else None)
                )
                self._by_source[key] = found[0]
                ran.append(key)

        self.launch.configs.launched = name_of(config)
        try:
            launched = self.tuning.timed_once(config, way)
        except Exception:
            # A whole trial raises it again only if a GPU's test would get it too.
            self.whole(config)
            self.tensors.put(self.start)
            return
        seen = found[0] if launched else _Seen(Tried(Check.UNFIT))
        if ran:
            self._look_for_unrestored(config, seen, budget)
        self._record(config, seen, fits=False)
        if ran or config.pre_hook:
            self.tensors.put(self.start)

    def asked_by(self, run: Callable[[], Any]) -> SourceLaunch | None:
        with self._trial(Trial.FIT):
            return self._sources.launch(self.tuning.jit, run)

    def leave_as_timed(self, config: Any) -> None:
        """With no GPU: the test gets what the tuner leaves, where that makes a difference."""
        self.tensors.put(self.start)
        if any(name == name_of(config) for name, _ in self.launch.configs.found):
            self.tuning.timed_once(config, self._unjudged(DEFAULT_BUDGET))

    def _look_for_unrestored(self, config: Any, seen: _Seen, budget: float) -> None:
        real, at = self._launches.device.real, seen.tried.at
        if self.watched and at is not None and (real or source_ran(self.launch.judgements[at])):
            run = self._unjudged(budget if seen.results else min(budget, DEFAULT_BUDGET / 10))
            rounds = ROUNDS_ON_A_GPU if real else 1
            search = Unrestored(self.tuning, config, self.tensors, self.start, run, rounds)
            try:
                changed = search.arguments(seen.results or self.start)
            except _NotRepeated as error:
                reason = f"when it is launched a second time, {error}"
                seen.tried = dataclasses.replace(seen.tried, reason=reason)
            else:
                seen.unrestored = [each for each in changed if each in self.watched]

    def _record(self, config: Any, seen: _Seen, fits: bool) -> None:
        name, configs, tried = name_of(config), self.launch.configs, seen.tried
        found = [unrestored(self.tensors.names[at]) for at in seen.unrestored]
        group = seen.group or (self._group_of(seen.results) if seen.results else None)
        fresh = group is not None and not group.names
        if fresh and len(self.groups) == MAX_GROUPS:
            group, fresh, tried = None, False, dataclasses.replace(tried, reason=NOT_RERUN)
        if not self._launches.device.real:
            own = () if tried.at is None else self.launch.judgements[tried.at].problems
            faults = {(each.fault, each.location, each.site) for each in (*own, *found)}
            # Only a config that can launch is blamed, and it takes a compile to know.
            blamed = not faults <= self._reachable or (fresh and self.groups)
            if blamed and not fits and not self._fits(config):
                configs.tried[name] = Tried(Check.UNFIT)
                return
            self._reachable |= faults
        if group and fresh and seen.results:
            self.groups.append(group)
            self._results.append(seen.results)
        if group:
            group.names.append(name)
        seen.group, seen.results = group, seen.results if tried.reason == NOT_RERUN else None
        configs.tried[name] = tried
        configs.found += [(name, problem) for problem in found]

    def _fits(self, config: Any) -> bool:
        self.tensors.put(self.start)
        return fits(self._launches, self.tuning, config)

    def _group_of(self, results: Snapshot) -> Group:
        buffers = []
        for group, theirs in zip(self.groups, self._results, strict=True):
            buffers.append(self.tensors.differing(theirs, results, len(self.groups) < FINE_GROUPS))
            if buffers[-1] is None:
                return group
        if not buffers:
            return Group([], None)
        uneven = self.tensors.unevenly_written(self.start, self._results[0], results)
        return Group([], buffers[0], list(uneven))

    def _unjudged(self, budget: float) -> Way:
        def way(run: Callable[[], Any]) -> None:
            if self._launches.device.real:
                with self._launches.unwatched():
                    run()
                return
            launch = self.asked_by(run)
            ran = launch.run(self._launches.device, budget, False) if launch else Judgement()
            if ran.reason:
                raise _NotRepeated(ran.reason)

        return way

    def _trial(self, trial: Trial) -> Any:
        return _trying(self._launches, trial)


class _NotRepeated(Exception):
    pass


def fits(launches: Launches, tuning: Tuning, config: Any) -> bool:
    """Compiles the config, and says whether the GPU could launch it."""

    def way(run: Callable[[], Any]) -> Any:
        with _trying(launches, Trial.FIT):
            return run()

    return tuning.timed_once(config, way)


@contextmanager
def _trying(launches: Launches, trial: Trial) -> Iterator[None]:
    before, launches.trial = launches.trial, trial
    try:
        yield
    finally:
        launches.trial = before


def unrestored(argument: str) -> Problem:
    return Problem(
        Kind.KERNEL_FAULT,
        f"the autotuner's timing runs change `{argument}`, and the launch that follows them gives "
        "other results for it: name it in `restore_value` or `reset_to_zero`",
        fault=UNRESTORED,
        site=Site(argument=argument),
    )
