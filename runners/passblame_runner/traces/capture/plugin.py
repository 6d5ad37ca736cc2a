"""The pytest plugin of a capture: runs the profiler, and leaves a receipt of what passed."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from passblame_runner.artifacts import one_line
from passblame_runner.traces.capture import injection
from passblame_runner.traces.capture.receipt import FOLDER_VARIABLE, MODE_VARIABLE, Mode, Receipt

# A release of TVM knows only one of IKET's two names. This comes before any conftest's imports.
if _config := injection.config_path(os.environ):
    os.environ.update(dict.fromkeys(injection.CONFIG_VARIABLES, _config))


def pytest_configure(config: pytest.Config) -> None:
    recorder = _Recorder(Mode(os.environ[MODE_VARIABLE]), Path(os.environ[FOLDER_VARIABLE]))
    config.pluginmanager.register(recorder, "passblame-trace")


class _Recorder:
    def __init__(self, mode: Mode, folder: Path) -> None:
        self.mode, self.folder = mode, folder
        self.iket_pass = injection.current_pass(os.environ)
        self.passed = 0
        self.failed: list[str] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Iterator[None]:
        if session.config.pluginmanager.has_plugin("dsession"):  # xdist's workers do the work
            yield
            return
        self._write_receipt("their process died")
        try:
            with self._profiler(self.folder / "traces" / f"{self.mode}-{os.getpid()}"):
                yield
        except Exception as error:
            self._write_receipt(f"the profiler failed: {one_line(str(error) or repr(error))}")
            raise
        self._write_receipt(None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.append(report.nodeid)
        elif report.passed and report.when == "call":
            self.passed += 1

    def _write_receipt(self, problem: str | None) -> None:
        scopes = "triton.profiler.language" in sys.modules
        receipt = Receipt(self.iket_pass, self.passed, self.failed, problem, scopes)
        name = f"{self.iket_pass}-{os.getpid()}.receipt"
        (self.folder / name).write_text(json.dumps(vars(receipt)), encoding="utf-8")

    def _profiler(self, stem: Path) -> contextlib.AbstractContextManager[None]:
        if self.mode is Mode.TORCH:
            return _torch(stem)
        if self.mode in (Mode.PROTON_SCOPES, Mode.PROTON_KERNELS):
            return _proton(stem, self.mode is Mode.PROTON_SCOPES)
        return contextlib.nullcontext()


@contextlib.contextmanager
def _torch(stem: Path) -> Iterator[None]:
    import torch

    if not torch.cuda.is_available():
        raise RuntimeError("torch finds no GPU")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        yield
        torch.cuda.synchronize()
    profile.export_chrome_trace(f"{stem}.trace.json")


@contextlib.contextmanager
def _proton(stem: Path, scopes: bool) -> Iterator[None]:
    import triton.profiler as proton

    if scopes:
        from triton.profiler import language

        # Proton takes scopes only in Gluon kernels, unless it is told otherwise.
        language.enable_semantic("triton")
        _pass_over_kernels_without_scopes()
    session = proton.start(str(stem), data="trace", backend="instrumentation" if scopes else None)
    yield
    proton.finalize(session)


def _pass_over_kernels_without_scopes() -> None:
    """Proton gives such a kernel no buffer, reads the last kernel's in its place, and crashes."""
    from triton.profiler.hooks.instrumentation import InstrumentationHook

    enter, leave = InstrumentationHook.enter, InstrumentationHook.exit

    def enter_if_scoped(hook: Any, launch: Any) -> None:
        if getattr(hook, "buffer", True) is not None:
            enter(hook, launch)

    def leave_if_scoped(hook: Any, launch: Any) -> None:
        if getattr(hook, "buffer", True) is not None:
            leave(hook, launch)
            hook.buffer = None

    InstrumentationHook.enter, InstrumentationHook.exit = enter_if_scoped, leave_if_scoped
