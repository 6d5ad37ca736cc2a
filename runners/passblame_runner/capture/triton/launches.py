"""Receives Triton's compiles and launches, and has each judged."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from triton.runtime.errors import OutOfResources

from passblame_runner import calls
from passblame_runner.artifacts import one_line
from passblame_runner.blame.by_execution.judge import Judge, Judgement, own_failure
from passblame_runner.blame.by_execution.refill import refilled
from passblame_runner.blame.cures import Changes, Suspect
from passblame_runner.capture.triton import arguments
from passblame_runner.capture.triton.devices import Device, Memory, Run
from passblame_runner.capture.triton.generated import Owners
from passblame_runner.capture.triton.kernels import Compiled, Kernels, error_for
from passblame_runner.capture.triton.promises import Promised, Promises
from passblame_runner.capture.triton.reuse import Reuse
from passblame_runner.checking.forks import Repeat
from passblame_runner.compilers.triton import files, portable
from passblame_runner.gpus import GRID_LIMITS
from passblame_runner.recording.recorder import OpenLaunch, Recorder
from passblame_runner.records import Kind, Problem
from passblame_runner.saved.write import Saver
from passblame_runner.semantics.model import Call, NotJudged

Grid = tuple[int, int, int]
FRAGILE_REPEATS = 4  # arbitrary
REMEMBERED = 1024  # distinct launches. One that repeats an older one is judged again.
NO_SOURCE = "not compiled from Python, TTIR or TTGIR"


class Trial(Enum):
    """A launch of an autotune config. Its caller puts the tensors back before the test looks."""

    FIT = auto()  # only asks whether it compiles and fits
    JUDGE = auto()


@dataclass
class Rerun:
    """A failed test's further run, whose launches give it values and are not judged."""

    changes: Changes
    words: dict[Suspect, str] = field(default_factory=dict)  # for what each fill did


@dataclass
class _Once:
    run: Run
    started: bool = False
    failed: bool = False  # Triton's own launcher raised, which the test must see

    def __call__(self) -> None:
        if not self.started:
            self.started = self.failed = True
            self.run()
            self.failed = False


class Launches:
    def __init__(
        self,
        kernels: Kernels,
        judge: Judge,
        device: Device,
        recorder: Recorder,
        arch: str,
        reuse: Reuse,
        promises: Promises | None,
    ) -> None:
        self.reuse, self.promises = reuse, promises
        self.kernels, self.judge, self.device = kernels, judge, device
        self.recorder, self.arch = recorder, arch
        self.owners = Owners()
        self.saver: Saver | None = None
        self.watching = True
        self.thorough = False  # while a failed test runs again, for larger samples
        self._by_shared: dict[tuple[Any, int], Compiled] = {}
        self.trial: Trial | None = None
        self.rerun: Rerun | None = None
        self._crashes: dict[str, Problem] = {}
        self._judged: dict[tuple[str, bytes, bool], Judgement] = {}
        self._again: Counter[object] = Counter()

    @property
    def saves_arguments(self) -> bool:
        """As a job does that times launches."""
        return bool(self.saver and self.saver.wants_arguments)

    @contextmanager
    def open(self, jit: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[OpenLaunch]:
        while not inspect.isfunction(jit.fn):
            jit = jit.fn
        whose, shapes = self.owners.of(jit), arguments.shapes(jit.arg_names, args, kwargs)
        with self.recorder.launch(whose.name, whose.location, shapes, whose.generation) as launch:
            try:
                yield launch
            except OutOfResources as error:
                message = (
                    f"needs {error.required:,} of {error.name}, and {self.arch} has {error.limit:,}"
                ).replace(" of shared", " bytes of shared")
                problem = Problem(Kind.RESOURCES, message, fault=error.name.replace(" ", "-"))
                launch.judgements.append(Judgement(raised=(error, problem), reason=f"it {message}"))
                # The error does not say which build of the kernel it is about.
                if compiled := self._by_shared.get((jit.fn, error.required)):
                    self._note(launch, compiled, None)
                raise

    def _open(self, source: Any, values: Sequence[Any]) -> AbstractContextManager[OpenLaunch]:
        if not files.is_file(source):
            return self.open(source.fn, values, {})
        shapes = arguments.shapes(files.parameter_names(source), values, {})
        return self.recorder.launch(files.kernel_name(source), None, shapes)

    def compile(self, source: Any, target: Any, options: dict[str, Any]) -> Any:
        compiled = self.kernels.find(source, target, options)
        if self.recorder.uses.is_started:
            self.recorder.uses.add(portable.files_in(compiled.pipeline.source))
        if self.promises and self.promises.make(compiled):
            return Promised(compiled, source, self.launcher)
        self.reuse.note_compile(compiled)
        death = compiled.kernel.compilation.death
        if death is None:
            kernel = compiled.for_triton(source)
            if not files.is_file(source):
                self._by_shared[source.fn.fn, kernel.metadata.shared] = compiled
            return kernel
        with self._open(source, ()) as launch:
            if compiled.key not in self._crashes:
                self._crashes[compiled.key] = self.judge.crash(
                    launch.kernel, compiled.kernel, death
                )
            crash, error = self._crashes[compiled.key], error_for(death)
            # A test can catch an exception, but not an abort.
            problems = (crash,) if death.fatal else ()
            launch.judgements.append(
                Judgement(problems, raised=(error, crash), reason="its compile failed")
            )
        raise error

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Launches inside go straight to the GPU: someone is timing them."""
        watching, self.watching = self.watching, False
        try:
            yield
        finally:
            self.watching = watching

    def launcher(self, source: Any, metadata: Any, real: Any = None) -> Callable[..., None]:
        """Stands for, or stands before, the launcher that Triton builds for this kernel."""

        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            def run() -> None:
                if real:
                    real(x, y, z, *rest)

            _, _, _, description, on_enter, on_exit, *values = rest
            grid = (int(x), int(y), int(z))
            compiled = self.kernels.by_key.get(metadata.hash)
            check_grid(grid)
            if min(grid) <= 0 or self.trial is Trial.FIT:
                return
            if compiled is None and self.trial:
                with self._open(source, values) as launch:
                    launch.judgements.append(self.device.skip(f"it was {NO_SOURCE}", run))
            elif real and (not self.watching or compiled is None):
                run()
            elif compiled is None:
                self.recorder.incomplete = f"`{metadata.name}` was {NO_SOURCE}"
            else:
                if on_enter and not real:
                    on_enter(description)
                if self.rerun:
                    self._relaunch(self.rerun, compiled, source, grid, values, run)
                else:
                    self._launch(compiled, source, grid, values, run)
                if on_exit and not real:
                    on_exit(description)

        return launch

    def _note(
        self, launch: OpenLaunch, compiled: Compiled, call: Call | None, distinct: bool = True
    ) -> None:
        if self.trial:
            return
        launch.resources = compiled.resources
        if self.saver and distinct and self.recorder.test:
            names = self.recorder.test, launch.kernel, launch.ordinal
            self.saver.save(*names, compiled.kernel, compiled.folder, call)

    def _launch(
        self, compiled: Compiled, source: Any, grid: Grid, values: Sequence[Any], run: Run
    ) -> None:
        with self._open(source, values) as launch:
            launch.grid, key = grid, self.reuse.key_of_build(compiled)
            launch.builds[key] = functools.partial(self.reuse.build, key, compiled)
            try:
                memory = self.device.memory()
                call = arguments.make_call(source, grid, values, memory)
                judgement = self._judge(launch, compiled, call, memory, run)
            except NotJudged as error:
                judgement = self.device.skip(one_line(str(error)), run)
            launch.judgements.append(judgement)
            if judgement.lost:
                self.recorder.abandon(judgement.lost)
            elif not judgement.whole and not self.trial:
                why = "only sampled" if judgement.sampled else f"not executed: {judgement.reason}"
                name = launch.kernel.rsplit(".", 1)[-1]
                self.recorder.incomplete = self.recorder.incomplete or f"`{name}` was {why}"

    def _relaunch(
        self,
        rerun: Rerun,
        compiled: Compiled,
        source: Any,
        grid: Grid,
        values: Sequence[Any],
        run: Run,
    ) -> None:
        with self._open(source, values) as launch:
            own = {s: fill for s, fill in rerun.changes.items() if s.kernel == launch.kernel}
            if self.device.real and not own:
                if lost := self.device.skip("", run).lost:
                    self.recorder.abandon(lost)
                return
            try:
                memory = self.device.memory()
                call = arguments.make_call(source, grid, values, memory)
                memory.fetch(tensor.storage for tensor in calls.tensors(call))
                fills = {suspect.place: fill for suspect, fill in own.items() if fill}
                execution = refilled(compiled.source, call, fills)
            except NotJudged as error:
                self.recorder.incomplete = str(error)
                raise  # the rest of this run would show nothing
            self.device.commit(execution)
            filled = execution.machine.filled
            rerun.words |= {s: f"when they are {filled[s.place]}" for s in own if s.place in filled}

    def _judge(
        self, launch: OpenLaunch, compiled: Compiled, call: Call, memory: Memory, run: Run
    ) -> Judgement:
        device, inputs = self.device, arguments.identity(call, memory)
        key = compiled.key, inputs, bool(self.trial)  # a winner's launch is no repeat of its trial
        earlier = self._judged.get(key)
        if earlier and earlier.light and self.thorough:
            earlier = None
        unsure = None  # whether it is fragile
        if earlier and self._again[key] < FRAGILE_REPEATS and not device.real and earlier.pending:
            if earlier.pending.ready():
                earlier = earlier.settled()
            else:
                unsure = earlier
        if earlier and (unsure or earlier.fragile) and self._again[key] < FRAGILE_REPEATS:
            earlier, self._again[key] = None, self._again[key] + 1
        if not self.trial:
            launch.inputs = inputs.hex()[:16]
            saved = self._fetched(call, memory) if not earlier else None
            self._note(launch, compiled, saved, distinct=not earlier)
        run_once = _Once(run)
        try:
            if earlier:
                return device.repeat(compiled, call, earlier, run_once)
            judgement = device.judge(launch.kernel, compiled, call, run_once, self.thorough)
        except Exception as error:
            if run_once.failed:
                raise
            return device.skip(own_failure(error), run_once)
        if unsure:
            judgement = replace(judgement, pending=Repeat(unsure, judgement), key=None)
        if not launch.tainted and (judgement.whole or judgement.sampled):
            self._judged[key] = judgement
            if len(self._judged) > REMEMBERED:
                del self._judged[oldest := next(iter(self._judged))]
                self._again.pop(oldest, None)
        return judgement

    def _fetched(self, call: Call, memory: Memory) -> Call | None:
        """With all its bytes, if they are to be saved and can be."""
        if self.saves_arguments:
            with suppress(NotJudged):
                memory.fetch(tensor.storage for tensor in calls.tensors(call))
                return call
        return None


def check_grid(grid: Grid) -> None:
    if min(grid) > 0 and any(size > most for size, most in zip(grid, GRID_LIMITS, strict=True)):
        raise RuntimeError(f"Triton Error [CUDA]: invalid argument (a grid of {grid})")
