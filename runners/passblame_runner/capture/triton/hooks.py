"""Puts the stand-in driver and our compile into a Triton that has just been imported."""

import functools
import sys
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler
from triton.runtime.jit import JITFunction

from passblame_runner.artifacts import Artifacts
from passblame_runner.blame.judge import Judge
from passblame_runner.capture.recorder import Recorder
from passblame_runner.capture.settings import Limits, Settings
from passblame_runner.capture.triton.autotune import Tuner
from passblame_runner.capture.triton.driver import StandInDriver, untimed
from passblame_runner.capture.triton.kernels import Kernels
from passblame_runner.capture.triton.launches import Launches


def install(settings: Settings, limits: Limits, recorder: Recorder) -> Tuner:
    judge = Judge(Artifacts(Path(settings.out)), limits.reduce_seconds if settings.reduce else 0)
    kernels = Kernels(Path(settings.cache), limits.pass_seconds)
    launches = Launches(kernels, judge, recorder, settings.arch)

    stand_in = StandInDriver(settings.arch, launches.launcher)
    triton.runtime.driver.set_active(stand_in)
    sys.modules["triton.runtime.driver"]._create_driver = lambda: stand_in  # type: ignore[attr-defined]
    for name in dir(triton.testing):
        if name.startswith("do_bench"):
            setattr(triton.testing, name, untimed)

    real_compile, real_run = compiler.compile, JITFunction.run

    @functools.wraps(real_compile)
    def compile(src: Any, *args: Any, **kwargs: Any) -> Any:
        ours = isinstance(src, compiler.ASTSource)
        return (launches.compile if ours else real_compile)(src, *args, **kwargs)

    @functools.wraps(real_run)
    def run(jit: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with launches.open(jit, args, kwargs):
            return real_run(jit, *args, **kwargs)

    triton.compile = sys.modules["triton.compiler"].compile = compiler.compile = compile  # type: ignore[attr-defined]
    JITFunction.run = run
    tuner = Tuner(launches, limits.configs)
    tuner.install()
    return tuner
