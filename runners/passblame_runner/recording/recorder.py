"""Gathers what happens to each launch of the running test, and words it as records at its end."""

import dataclasses
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from passblame_runner import sites
from passblame_runner.recording.builds import Builds
from passblame_runner.recording.configs import Configs
from passblame_runner.recording.generation import Generation
from passblame_runner.recording.journal import Journal
from passblame_runner.recording.uses import Uses
from passblame_runner.records import (
    Build,
    Culprit,
    Kind,
    Launch,
    Location,
    Problem,
    Resources,
    Site,
    Verdict,
)

if TYPE_CHECKING:
    from passblame_runner.blame.by_execution.judge import Judgement, Pending


@dataclass
class OpenLaunch:
    """One call of a kernel by the test. Its autotune trials belong to it."""

    kernel: str
    location: Location | None
    shapes: tuple[str, ...]
    ordinal: int
    grid: tuple[int, ...] = ()
    resources: Callable[[], Resources | None] = lambda: None  # it may wait for a compile
    inputs: str | None = None
    judgements: list["Judgement"] = field(default_factory=list)
    shown: list[Problem] = field(default_factory=list)  # to be why the test failed
    configs: Configs = field(default_factory=Configs)
    # An earlier launch left its outputs unwritten, so this one's inputs are not the real ones.
    tainted: bool = False
    seconds: float = 0.0
    generation: Generation | None = None
    builds: dict[str, Callable[[], Build | None]] = field(default_factory=dict)  # by their keys


class Recorder:
    def __init__(
        self, root: Path, on_lost: Callable[[str], None], journal: Journal, uses: Uses
    ) -> None:
        self._on_lost, self._journal, self.uses = on_lost, journal, uses
        self.checks: list[Pending] = []  # begun in the running test, beside its launches' own
        self._root = os.path.realpath(root)
        self.launches: list[OpenLaunch] = []
        self._ordinals: Counter[str] = Counter()
        self._site_at, self._body_at = cache(sites.site_at), cache(sites.body_at)
        self._kept: tuple[str, list[OpenLaunch], Counter[str], str | None] | None = None
        self._builds = Builds()
        self.test = ""
        self._thread = threading.local()
        self.incomplete: str | None = None  # why the test has not seen all of its kernels' values
        self.compiles = False  # the test has run `torch.compile`
        self.gap: str | None = None  # why it is not judged, whatever its outcome
        self.culprit: Culprit | None = None  # of its failure

    def begin(self, test: str) -> None:
        self._open(test)
        self.checks, self.compiles, self.gap, self.culprit = [], False, None, None

    def _open(self, test: str) -> None:
        self.test, self.launches, self._ordinals, self.incomplete = test, [], Counter(), None

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Launches made inside are not recorded."""
        kept = self._kept = self.test, self.launches, self._ordinals, self.incomplete
        self._open("")
        try:
            yield
        finally:
            self.test, self.launches, self._ordinals, self.incomplete = kept
            self._kept = None

    @contextmanager
    def launch(
        self,
        kernel: str,
        location: Location | None,
        shapes: tuple[str, ...],
        generation: Generation | None = None,
    ) -> Iterator[OpenLaunch]:
        """The autotuner, the JIT and the launcher each open one. The outermost counts."""
        outer: OpenLaunch | None = getattr(self._thread, "launch", None)
        if outer and outer.kernel == kernel:
            yield outer
            return
        launch = OpenLaunch(kernel, location, shapes, self._ordinals[kernel], generation=generation)
        launch.tainted = self.incomplete is not None
        self._thread.launch = launch
        started = time.perf_counter()
        try:
            # What a generator reads of the user's code is not run, and so not seen.
            with self.uses.kernel(kernel, None if generation else location):
                yield launch
        finally:
            self._thread.launch = outer
            launch.seconds = time.perf_counter() - started
            if launch.judgements:
                self.launches.append(launch)
                self._ordinals[kernel] += 1

    def abandon(self, why: str) -> None:
        """The open launch has cost this process its GPU. This does not return."""
        if self._kept:
            self.test, self.launches, self._ordinals, self.incomplete = self._kept
        if (launch := self._thread.launch).judgements:
            launch.ordinal = self._ordinals[launch.kernel]
            self.launches.append(launch)
        self._on_lost(why)

    def found(self, judgement: "Judgement") -> None:
        """Notes the open launch's problems at once, in case its test never ends."""
        if judgement.problems and self.test:
            launch: OpenLaunch = self._thread.launch
            configs = Configs(launch.configs.launched, launch.configs.several)
            alone = dataclasses.replace(launch, judgements=[judgement], configs=configs)
            self._journal.found(self._record(self.test, alone))

    def pending(self) -> list["Pending"]:
        judgements = (each for launch in self.launches for each in launch.judgements)
        return [*self.checks, *(each.pending for each in judgements if each.pending)]

    def settle(self) -> None:
        """Waits for the checks of the running test's launches."""
        for check in self.checks:
            check.result()
        for launch in self.launches:
            launch.judgements[:] = [each.settled() for each in launch.judgements]

    def records(self) -> Iterator[Launch]:
        """Each waits for its checks, and may be asked for while later tests run."""
        test = self.test
        return (self._builds.added(self._record(test, each), each.builds) for each in self.launches)

    def relative(self, location: Location | None) -> Location | None:
        """Each side has a folder of its own, so a path inside it must not name it."""
        if location is None:
            return None
        path = os.path.realpath(os.path.join(self._root, location.path))
        if path.startswith(self._root + os.sep):
            return Location(os.path.relpath(path, self._root), location.line)
        return location

    def body(self, location: Location | None) -> str | None:
        return self._body_at(self._absolute(location)) if location else None

    def _absolute(self, location: Location) -> Location:
        return Location(os.path.join(self._root, location.path), location.line)

    def _placed(self, problem: Problem, launch: OpenLaunch) -> Problem:
        """A kernel fault comes with its line and its argument's name, and here gets the rest."""
        if launch.generation:
            problem = launch.generation.told(problem)
        site = problem.site
        if problem.kind is Kind.KERNEL_FAULT:
            site = site or Site()
            tensors = [shape.partition(": ")[0] for shape in launch.shapes]
            calls = [self._absolute(at) for at in (*problem.callers, problem.location) if at]
            site = dataclasses.replace(
                sites.joined(calls, self._site_at) if calls else site,
                argument=site.argument,
                position=tensors.index(site.argument) if site.argument in tensors else None,
            )
        location = self.relative(problem.location)
        if site and site.statement and location and launch.generation:  # which has no module
            site = dataclasses.replace(site, function=f"{location.path}::{site.function}")
        callers = tuple(filter(None, map(self.relative, problem.callers)))
        return dataclasses.replace(problem, location=location, site=site, callers=callers)

    def _record(self, test: str, launch: OpenLaunch) -> Launch:
        judgements, configs = [each.settled() for each in launch.judgements], launch.configs
        generation = launch.generation
        shown = ((configs.launched, problem) for problem in launch.shown)
        problems = configs.folded(
            (name, self._placed(problem, launch))
            for name, problem in (*shown, *configs.problems(judgements))
            if not (launch.tainted and problem.kind is Kind.KERNEL_FAULT)
        )
        problems = generation.counted(problems) if generation else problems
        # The last judgement is the launch's own. Those before it are its autotune trials'.
        own = judgements[-1]
        verdict = Verdict.NOT_JUDGED if own.reason else Verdict.AGREES
        record = Launch(
            test=test,
            kernel=launch.kernel,
            ordinal=launch.ordinal,
            verdict=Verdict.FAULTY if problems else verdict,
            grid=launch.grid,
            shapes=launch.shapes,
            location=self.relative(launch.location),
            reason=own.reason,
            unsupported=own.unsupported,
            sampled=own.sampled,
            surveyed=own.light and all(each.light or not each.sampled for each in judgements),
            repeat=own.repeat,
            depth=own.depth,
            ptx_instances=own.ptx_instances,
            ptx_reason=own.ptx_reason,
            problems=problems,
            resources=launch.resources(),
            reused=own.reused,
            inputs=launch.inputs,
            body=(generation and generation.body) or self.body(launch.location),
            generator=generation.by if generation else None,
            origin=self.body(launch.location) if generation else None,
            seconds=round(launch.seconds, 4),
        )
        return configs.listed(record, judgements)
