"""Runs a test again with one config forced. Results that differ nominate, and the test convicts."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from passblame_runner.capture.front import Again
from passblame_runner.capture.triton.trials import NOT_RERUN, Group, unrestored
from passblame_runner.recording.recorder import OpenLaunch, Recorder
from passblame_runner.records import UNRESTORED, WRONG_CONFIG, Kind, Problem, Site

MAX_RERUNS = 18  # of one test; arbitrary, but a known bad config must leave room for others

Forced = dict[str, str]  # configs' names, by kernel
T = TypeVar("T")


@dataclass(frozen=True)
class Tuned:
    """A call of the running test whose configs were checked."""

    launch: OpenLaunch
    groups: list[Group]
    forget: Callable[[], None]  # so that the next such call tunes again
    watched: frozenset[str]  # the arguments that the timing runs write to, if any does

    @property
    def spoilt(self) -> str | None:
        """An argument in which one config may leave values that the next does not write over."""
        if any(problem.fault == UNRESTORED for _, problem in self.launch.configs.found):
            return None
        return next((x for each in self.groups for x in each.uneven if x in self.watched), None)


@dataclass
class Reruns:
    recorder: Recorder
    real: bool
    calls: list[Tuned] = field(default_factory=list)
    forced: Forced = field(default_factory=dict)  # while a test runs again
    timed_first: Sequence[str] = ()  # the configs that then run before the forced one
    reset: set[object] = field(default_factory=set)  # the forced tunings that it has begun
    _outcomes: dict[tuple[str, str], str | None] = field(default_factory=dict)  # by kernel, config

    def blame_configs(self, failure: Callable[[], str | None], failed: bool) -> None:
        """`failure` runs the test, and gives its message, which is empty if it passes."""
        outcomes = self._outcomes
        for call in (each for each in self.calls if len(each.groups) > 1):
            kernel, configs = call.launch.kernel, call.launch.configs
            # The winner's last, as the control: some tests cannot pass twice in one process.
            groups = sorted(
                call.groups, key=lambda each: (configs.launched in each.names) != failed
            )
            for group in groups:
                if (key := (kernel, group.names[0])) not in outcomes and len(outcomes) < MAX_RERUNS:
                    outcomes[key] = self._outcome(call, group, failure, failed)
            right = next(
                (each for each in groups if outcomes.get((kernel, each.names[0])) == ""), None
            )
            for group in groups:
                if right and (message := outcomes.get((kernel, group.names[0]))):
                    problem = _wrong_config(group, right, message)
                    for name in group.names:
                        shown = failed and name == configs.launched
                        configs.found.append((name, dataclasses.replace(problem, fails_test=shown)))

    def _outcome(
        self, call: Tuned, group: Group, failure: Callable[[], str | None], failed: bool
    ) -> str | None:
        """By itself, since what others leave may also hide its fault. That run is the control."""
        forced, configs = {call.launch.kernel: group.names[0]}, call.launch.configs
        others, spoilt = [each.names[0] for each in call.groups if each is not group], call.spoilt
        after_others = spoilt and self._forcing(forced, failure, others)
        alone = self._forcing(forced, failure)
        if spoilt and after_others and alone == "":
            problem = unrestored(spoilt)
            shown = failed and configs.launched in group.names
            configs.found += [(name, _shown(problem) if shown else problem) for name in group.names]
        return alone

    def end_test(self) -> None:
        """A config whose results are not the winner's is judged only by a run of the test."""
        for call in (each for each in self.calls if len(each.groups) > 1):
            kernel, configs = call.launch.kernel, call.launch.configs
            for group in call.groups:
                ran = self._outcomes.get((kernel, group.names[0])) is not None
                for name in () if ran or configs.launched in group.names else group.names:
                    configs.tried[name] = dataclasses.replace(configs.tried[name], reason=NOT_RERUN)
        self.calls, self._outcomes = [], {}

    def blame_tuning(self, again: Callable[[], Again]) -> None:
        """The test has failed. Did it because a tuner left its arguments changed?"""
        calls = [
            call
            for call in self.calls
            if any(problem.fault == UNRESTORED for _, problem in call.launch.configs.found)
        ]
        winners = {call.launch.kernel: call.launch.configs.launched or "" for call in calls}
        if not calls or self._forcing(winners, again) is not Again.PASSED:
            return
        for call in calls:
            call.forget()
        if self._forcing({}, again) is Again.SAME:
            for found in (call.launch.configs.found for call in calls):
                found[:] = [(name, _shown(problem)) for name, problem in found]

    def _forcing(self, forced: Forced, run: Callable[[], T], first: Sequence[str] = ()) -> T | None:
        """None if the test did not see its kernels' values, or did not make the call again."""
        calls, self.calls, self.forced, self.reset = self.calls, [], forced, set()
        self.timed_first = first
        if self.real:  # or `torch.empty` gives a wrong config the right one's results
            sys.modules["torch"].cuda.empty_cache()
        try:
            with self.recorder.aside():
                ending = run()
                return None if self.recorder.incomplete or (forced and not self.reset) else ending
        finally:
            self.calls, self.forced = calls, {}


def _shown(problem: Problem) -> Problem:
    if problem.fault != UNRESTORED:
        return problem
    message = f"{problem.message}; the test passes when nothing is timed"
    return dataclasses.replace(problem, message=message, fails_test=True)


def _wrong_config(wrong: Group, right: Group, message: str) -> Problem:
    return Problem(
        Kind.KERNEL_FAULT,
        f"with the autotune config `{wrong.names[0]}`, `{wrong.buffer or right.buffer}` differs "
        f"from what `{right.names[0]}` gives, and the test fails: {message[:200]}",
        fault=WRONG_CONFIG,
        site=Site(statement=min(wrong.names)),
    )
