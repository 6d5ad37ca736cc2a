"""Takes a launch through Triton's frontend alone, so that its source runs without a compile."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel
from passblame_runner.blame.by_execution.judge import Judgement, not_judged, own_faults
from passblame_runner.capture.triton import arguments
from passblame_runner.capture.triton.devices import Device
from passblame_runner.capture.triton.launches import Grid, check_grid
from passblame_runner.compilers.stepped import Compilation
from passblame_runner.compilers.triton import conditions, portable
from passblame_runner.compilers.triton.pipeline import TritonPipeline
from passblame_runner.recording.uses import Uses
from passblame_runner.semantics import NotJudged, execute

_CACHES = "_passblame_sources"  # on a JIT function, beside its `device_caches`


@contextmanager
def shadowed(owner: Any, name: str, value: Any) -> Iterator[None]:
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        own.pop(name, None)
        own.update(before)


@dataclass(frozen=True)
class SourceLaunch:
    kernel: CompiledKernel
    source: Any
    grid: Grid
    values: Sequence[Any]
    build: tuple[TritonPipeline, dict[str, Any]]  # the frontend's run, and the options of this one

    def portable_key(self) -> tuple[str, str | None] | None:
        """For what its compile would be, and for what it would be now."""
        pipeline, options = self.build
        parsed = vars(pipeline.backend.parse_options(dict(options)))
        now = portable.compiler_digest("", parsed, conditions.present(pipeline.backend))
        return (pipeline.portable_key, now) if pipeline.portable_key and now else None

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two configs of one call only if they do the same."""
        passed = zip(self.source.signature.values(), self.values, strict=False)
        scalars = (v for kind, v in passed if kind != "constexpr" and isinstance(v, int | float))
        return self.kernel.pipeline.source, self.grid, *scalars

    def run(self, device: Device, budget: float, check_faults: bool = True) -> Judgement:
        if min(self.grid) <= 0:
            return Judgement()
        try:
            call = arguments.make_call(self.source, self.grid, self.values, device.memory())
            program = self.kernel.program(self.kernel.pipeline.source)
            execution = execute(program, call, budget=budget, check_faults=check_faults)
        except NotJudged as error:
            return not_judged(error, whole=False)
        device.commit(execution)
        return own_faults(execution)


class Sources:
    def __init__(self, uses: Uses) -> None:
        self._uses = uses
        self.wanted = False  # `compile` is to take the place of the whole compile
        self._made: dict[str, list[_Frontend]] = {}
        self._kernels: dict[str, CompiledKernel] = {}  # by their source
        self._launched: SourceLaunch | None = None

    def launch(self, jit: Any, run: Callable[[], Any]) -> SourceLaunch | None:
        """What `run` asks of this JIT function, which is not done. None if it has no source."""
        caches = vars(jit).setdefault(_CACHES, defaultdict(jit.create_binder))
        self.wanted, self._launched = True, None
        try:
            with shadowed(jit, "device_caches", caches):
                run()
        finally:
            self.wanted = False
        launched, self._launched = self._launched, None
        return launched

    def compile(self, source: Any, target: Any, options: dict[str, Any]) -> Any:
        made = self._made.setdefault(source.hash(), [])
        pipeline = next((each for each in made if each.serves(options)), None)
        if pipeline is None:
            made.append(pipeline := _Frontend(source, target, options))
            pipeline.release()
            if self._uses.is_started:
                self._uses.add(portable.files_in(pipeline.source))
        uncompiled = CompiledKernel(pipeline, Compilation((), None))
        kernel = self._kernels.setdefault(pipeline.source, uncompiled)
        build = pipeline, options

        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            grid = (int(x), int(y), int(z))
            check_grid(grid)
            self._launched = SourceLaunch(kernel, source, grid, rest[6:], build)

        return _Uncompiled(launch)


@dataclass
class _Uncompiled:
    """As much of a compiled kernel as `JITFunction.run` uses."""

    run: Callable[..., None]
    function: None = None
    packed_metadata: None = None

    def launch_metadata(self, *_: Any) -> None:
        pass


class _Frontend(TritonPipeline):
    """Most kernels' sources do not depend on their warps or stages, and one run serves them all."""

    def serves(self, options: dict[str, Any]) -> bool:
        return all(options.get(name) == self.raw_options.get(name) for name in self._read)

    def _frontend(self) -> Any:
        self._read: set[str] = set()
        with shadowed(self, "options", _Watched(self.options, self._read)):
            return super()._frontend()


class _Watched:
    def __init__(self, options: Any, read: set[str]) -> None:
        self._options, self._read = options, read

    def __getattr__(self, name: str) -> Any:
        self._read.add(name)
        return getattr(self._options, name)
