"""One capture: check the tool, run the tests untraced, run them traced, and keep the traces."""

import gzip
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from passblame_runner.processes.fork import describe_exit
from passblame_runner.processes.group import run_group
from passblame_runner.traces.capture import injection, tools
from passblame_runner.traces.capture.errors import CaptureError
from passblame_runner.traces.capture.receipt import FOLDER_VARIABLE, MODE_VARIABLE, Mode, Receipt
from passblame_runner.traces.model import Tool, Trace, TraceError, merge
from passblame_runner.traces.reading import read_file
from passblame_runner.traces.statistics import summarise
from passblame_runner.traces.summary import Summary

_TRACES = ("*.trace.json", "*.chrome_trace")
_LAST_LINES = 40
_NO_TESTS = 5  # pytest's exit code


@dataclass(frozen=True)
class Capture:
    summary: Summary
    files: tuple[Path, ...]  # gzipped traces, one for each process that launched a kernel
    perfetto: tuple[Path, ...]  # the tool's own files that Perfetto opens


def capture(
    tool: Tool | str,
    arguments: Sequence[str],
    out: Path,
    seconds: float,
    stopped: Callable[[], bool] = lambda: False,
) -> Capture:
    """Traces `pytest ARGUMENTS` with this Python, in the working folder, or raises `CaptureError`.

    `out` must be new or empty. `seconds` is for all runs together. `stopped` is polled, so that
    a caller that handles signals can end the capture early.
    """
    tool = Tool(tool)
    if taken := [name for name in injection.VARIABLES if os.environ.get(name)]:
        raise CaptureError(
            f"{taken[0]} is set, so a profiler is attached already: they cannot nest"
        )
    launcher = []
    if tool is Tool.IKET:
        launcher = tools.iket_command()
    else:
        tools.check_profiler(tool)
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise CaptureError(f"{out} is not empty: its old traces would be taken for this run's")
        with tempfile.TemporaryDirectory(prefix="passblame-trace-") as scratch:
            suite = _Suite(arguments, Path(scratch), seconds, stopped)
            return _keep(tool, suite.trace(tool, launcher), out)
    except OSError as error:
        raise CaptureError(f"{error.filename or out}: {error.strerror}") from None


@dataclass(frozen=True)
class _Run:
    folder: Path
    code: int
    log: str
    receipts: list[Receipt]

    def read_traces(self) -> dict[Path, Trace]:
        """Those that hold a launch. Proton leaves a file of no bytes when it saw nothing."""
        paths = sorted(path for pattern in _TRACES for path in self.folder.rglob(pattern))
        try:
            traces = {path: read_file(path) for path in paths if not _proton_saw_nothing(path)}
        except TraceError as error:
            why = str(error).removeprefix(f"{self.folder}/traces/")
            raise CaptureError(f"the trace cannot be read: {why}", self.log) from None
        return {path: trace for path, trace in traces.items() if not trace.is_empty}


class _Suite:
    def __init__(
        self, arguments: Sequence[str], scratch: Path, seconds: float, stopped: Callable[[], bool]
    ) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.seconds, self.stopped = seconds, stopped
        self.deadline = time.monotonic() + seconds

    def trace(self, tool: Tool, launcher: list[str]) -> tuple[_Run, dict[Path, Trace]]:
        untraced = self._run(Mode.UNTRACED, [])
        passed = _check(untraced, "untraced", None, 0)
        if not passed:
            raise CaptureError("no test ran: all were skipped, or none was selected", untraced.log)
        if tool is not Tool.PROTON:
            modes = [Mode(tool.value)]
        elif any(receipt.imports_scopes for receipt in untraced.receipts):
            modes = [Mode.PROTON_SCOPES, Mode.PROTON_KERNELS]
        else:
            modes = [Mode.PROTON_KERNELS]
        for mode in modes:
            run = self._run(mode, launcher)
            if mode is Mode.IKET:
                _check_passes(run, passed)
            else:
                _check(run, f"under {tool}", None, passed)
            if traces := run.read_traces():
                return run, traces
        raise CaptureError(_why_no_trace(tool, run), run.log)

    def _run(self, mode: Mode, launcher: list[str]) -> _Run:
        folder = self.scratch / mode
        (folder / "traces").mkdir(parents=True)
        command = [
            *(sys.executable, "-m", "pytest", "-p", "passblame_runner.traces.capture.plugin"),
            *("--tb=short", "-o", f"cache_dir={folder / 'pytest'}", *self.arguments),
        ]
        dropped = (*injection.VARIABLES, injection.TVM_VARIABLE)
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        environment |= {MODE_VARIABLE: mode, FOLDER_VARIABLE: str(folder), "PYTHONUNBUFFERED": "1"}
        environment.setdefault("PYTHONHASHSEED", "0")
        if mode is Mode.IKET:
            # `--clobber` deletes the folder that it is given, so it only ever gets one of ours.
            options = ["--output-dir", str(folder / "traces"), "--clobber"]
            command = [*launcher, *options, "profile", "--postprocess", "all", "--", *command]
            environment[injection.TVM_VARIABLE] = "1"
            # TVM 0.26 and 0.27 load no instrumented binary without it.
            environment.setdefault("TVM_IKET_OFFICIAL_PROFILE", "cutlass-4.6.0")
        ended = run_group(
            command, environment, lambda: self.stopped() or time.monotonic() > self.deadline
        )
        log = "\n".join(ended.uncoloured.splitlines()[-_LAST_LINES:])
        if ended.code is None:
            late = f"reached its time limit of {self.seconds:g} s"
            why = "was stopped" if self.stopped() else late
            raise CaptureError(f"the capture {why} in the {mode} run", log)
        receipts = [Receipt(**json.loads(path.read_bytes())) for path in folder.glob("*.receipt")]
        return _Run(folder, ended.code, log, receipts)


def _check(run: _Run, where: str, iket_pass: str | None, expected: int) -> int:
    """Returns how many tests passed."""
    receipts = [receipt for receipt in run.receipts if receipt.iket_pass == iket_pass]
    if failed := sorted({test for receipt in receipts for test in receipt.failed}):
        more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        raise CaptureError(f"{failed[0]}{more} failed {where}", run.log)
    problem = next((receipt.problem for receipt in receipts if receipt.problem), None)
    if not problem and (not receipts or (run.code not in (0, _NO_TESTS) and not iket_pass)):
        problem = f"{'run-iket' if iket_pass else 'pytest'} ended with {describe_exit(run.code)}"
        if iket_pass == injection.PASSES[-1]:
            problem += " before it, as it does when the tests launch no annotated kernel"
    if problem:
        raise CaptureError(f"the tests did not finish {where}: {problem}", run.log)
    if (passed := sum(receipt.passed for receipt in receipts)) < expected:
        raise CaptureError(f"{expected} passed untraced, but only {passed} {where}", run.log)
    return passed


def _check_passes(run: _Run, expected: int) -> None:
    for number, name in enumerate(injection.PASSES, 1):
        _check(run, f"in IKET's pass {number} ({name})", name, expected)
    if run.code:
        raise CaptureError(f"run-iket ended with {describe_exit(run.code)}", run.log)


def _proton_saw_nothing(path: Path) -> bool:
    return path.suffix == ".chrome_trace" and not path.stat().st_size


def _why_no_trace(tool: Tool, run: _Run) -> str:
    if any(path for pattern in _TRACES for path in run.folder.rglob(pattern)):
        kernel = "kernel with IKET's annotations" if tool is Tool.IKET else "kernel"
        return f"the {tool} trace is empty: the tests launched no {kernel} on a GPU"
    if any(run.folder.rglob("*.stats.json")):
        return "run-iket wrote statistics, but no trace"
    return f"{tool} wrote no trace"


def _keep(tool: Tool, traced: tuple[_Run, dict[Path, Trace]], out: Path) -> Capture:
    run, traces = traced
    try:
        summary = summarise(merge(list(traces.values())))
    except TraceError as error:
        raise CaptureError(f"the trace cannot be summarised: {error}", run.log) from None
    files, perfetto = [], []
    for number, path in enumerate(traces, 1):
        stem = out / f"{tool}-{number}"
        files.append(stem.with_suffix("".join(path.suffixes) + ".gz"))
        with path.open("rb") as plain, gzip.GzipFile(files[-1], "wb", 6, mtime=0) as packed:
            shutil.copyfileobj(plain, packed)
        if tool is not Tool.IKET:
            perfetto.append(files[-1])
        elif (own := path.with_name(path.name.replace(".trace.json", ".pftrace"))).is_file():
            perfetto.append(shutil.copyfile(own, stem.with_suffix(".pftrace")))
    return Capture(summary, tuple(files), tuple(perfetto))
