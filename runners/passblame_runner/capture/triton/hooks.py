"""Puts the stand-in driver and our compile into a Triton that has just been imported."""

import functools
import sys
from pathlib import Path
from typing import Any

import triton
from triton.compiler import ASTSource, compiler
from triton.runtime.jit import JITFunction

from passblame_runner.artifacts import Artifacts
from passblame_runner.blame.by_execution.judge import Judge
from passblame_runner.capture.front import Context
from passblame_runner.capture.triton.autotune import Tuner
from passblame_runner.capture.triton.driver import StandInDriver, untimed
from passblame_runner.capture.triton.failures import Failures
from passblame_runner.capture.triton.inductor_tuning import InductorTuner
from passblame_runner.capture.triton.kernels import Kernels
from passblame_runner.capture.triton.launches import Launches
from passblame_runner.capture.triton.promises import Promises
from passblame_runner.capture.triton.reuse import Reuse
from passblame_runner.capture.triton.sources import Sources
from passblame_runner.capture.triton.stand_in import StandIn
from passblame_runner.checking import capacity
from passblame_runner.checking.forks import Forks
from passblame_runner.compilers.torch_names import Name
from passblame_runner.compilers.triton import files
from passblame_runner.recording.evidence import Evidence
from passblame_runner.recording.selection import Haste
from passblame_runner.saved.write import Saver


def install(context: Context) -> tuple[Tuner, Failures, Promises | None]:
    settings, limits, recorder = context.settings, context.limits, context.recorder
    reuse = Reuse(Evidence(settings))
    judge = Judge(Artifacts(Path(settings.out)), limits.reduce_seconds if settings.reduce else 0)
    kernels = Kernels(Path(settings.cache), limits.pass_seconds)
    if settings.device == "cuda":
        from passblame_runner.capture.triton.cuda import Cuda

        gpu = Cuda(judge, limits.launch_seconds)
        launches = Launches(kernels, judge, gpu, recorder, settings.arch, reuse, None)
        _watch_the_gpu(launches)
    else:
        promises = forks = None
        if context.haste:
            room = capacity.measure()
            forks = Forks(room, judge, context.start_again) if room.spare_core else None
            guessing = forks is not None and context.haste is Haste.GUESS
            promises = Promises(
                reuse, lambda: guessing and not context.effects.seen, context.start_again
            )
        device = StandIn(judge, recorder, reuse, promises, forks)
        launches = Launches(kernels, judge, device, recorder, settings.arch, reuse, promises)
        _stand_in(launches, settings.arch)

    launches.saver = Saver(Path(settings.save)) if settings.save else None

    sources = Sources(recorder.uses)
    real_compile, real_run = compiler.compile, JITFunction.run

    @functools.wraps(real_compile)
    def compile(src: Any, target: Any = None, options: Any = None, **rest: Any) -> Any:
        is_file = isinstance(src, str) and src.endswith(files.SUFFIXES)
        # What overrides a stage need not mean what the source does.
        if (options or {}).get("ir_override") or not (is_file or isinstance(src, ASTSource)):
            return real_compile(src, target, options, **rest)
        target = target or triton.runtime.driver.active.get_current_target()
        if is_file:
            return launches.compile(files.read(src, target), target, options or {})
        return (sources if sources.wanted else launches).compile(src, target, options or {})

    @functools.wraps(real_run)
    def run(jit: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not launches.watching:  # someone is timing it
            return real_run(jit, *args, **kwargs)
        with launches.open(jit, args, kwargs):
            return real_run(jit, *args, **kwargs)

    triton.compile = sys.modules["triton.compiler"].compile = compiler.compile = compile  # type: ignore[attr-defined]
    JITFunction.run = run
    tuner = Tuner(launches, sources, limits.configs, settings.configs)
    tuner.install()
    launches.owners.install()
    if not launches.device.real:
        InductorTuner(launches, sources, tuner.reruns).install()
    return tuner, Failures(launches, limits.explain_seconds), launches.promises


def _stand_in(launches: Launches, arch: str) -> None:
    stand_in = StandInDriver(arch, launches.launcher)
    triton.runtime.driver.set_active(stand_in)
    vars(sys.modules["triton.runtime.driver"])["_create_driver"] = lambda: stand_in
    for name in _benchmarkers():
        setattr(triton.testing, name, untimed)


def _watch_the_gpu(launches: Launches) -> None:
    from triton.backends.nvidia import driver

    real = driver.CudaLauncher
    driver.CudaLauncher = lambda source, about: launches.launcher(
        source, about, real(source, about)
    )

    def watched_once(benchmark: Any) -> Any:
        @functools.wraps(benchmark)
        def wrapper(fn: Any, *args: Any, **kwargs: Any) -> Any:
            fn()
            with launches.unwatched():
                return benchmark(fn, *args, **kwargs)

        return wrapper

    for name in _benchmarkers():
        setattr(triton.testing, name, watched_once(getattr(triton.testing, name)))

    Name.TUNER_BENCH.wrap(lambda bench, *args, **kw: launches.unwatched()(bench)(*args, **kw))


def _benchmarkers() -> list[str]:
    return [name for name in dir(triton.testing) if name.startswith("do_bench")]
