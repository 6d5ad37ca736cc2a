"""Carry out a job's spec on this machine. Engines and the terminal all come through here."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from passblame.environments import SetupError
from passblame.environments.process import Stopped
from passblame.environments.workspace import Builder, Host, Workspace
from passblame.jobs.errors import error_and_log
from passblame.jobs.pairing import SavedLaunches
from passblame.jobs.runner_command import runner_command, suite_arguments
from passblame.spec import JobKind, JobSpec, Side, selecting
from passblame_runner import __version__
from passblame_runner.excerpts import without_noise
from passblame_runner.processes.group import Echo, to_stderr
from passblame_runner.records import (
    ARTIFACTS_FOLDER,
    PAIRING,
    RESULTS_FILE,
    TIMING,
    TRACING,
    End,
    Environment,
)

if TYPE_CHECKING:
    from passblame.environments.git import Remote

COUNTS_FILE = "progress.json"


@dataclass
class Execution:
    """Runs specs. A side is set up once, so a retry through the same object starts at once."""

    host: Host
    scratch: Path
    remote: "Remote | None" = None
    while_running: Callable[[], None] = lambda: None  # work to do once the runner has started
    echo: Echo = to_stderr  # takes the tests' output
    evidence: Path | None = None  # a folder with what base has shown
    # From the file of base's results, the tests that head is to run. None of them means all.
    select: Callable[[Path], tuple[str, ...]] = lambda results: ()
    # Takes a side's output while it shows the counts that the runner keeps in that file.
    watch: Callable[[str, Path], AbstractContextManager[Echo]] | None = None
    selected: tuple[str, ...] = ()  # what came of `select`
    _workspaces: dict[Side, Workspace] = field(default_factory=dict)
    _code: dict[Side, Path | SetupError] = field(default_factory=dict)
    _files: dict[Side, dict[str, str | None] | None] = field(default_factory=dict)

    def run(self, spec: JobSpec, out: Path) -> None:
        """Write `out/results.jsonl`, with a closed section for each side whatever happens.

        If the process is asked to stop, that is done first, and then `Stopped` is raised.
        """
        out.mkdir(parents=True, exist_ok=True)
        (out / RESULTS_FILE).write_bytes(b"")
        end = time.monotonic() + spec.budget_seconds
        waiting = [] if spec.kind is JobKind.TRACE else list(spec.sides)
        saved = SavedLaunches(spec, self.scratch) if spec.kind is JobKind.FOLLOW_UP else None
        traced = len(spec.sides) if spec.trace else 0
        timed = spec.profile and spec.cell.device != "cpu"
        try:
            # All fetching is over before any tested code runs.
            for side in spec.sides:
                self._fetch(spec, side, end)
                if len(spec.sides) > 1 and spec.cell.device != "cpu":
                    self._list_files(side)
            if spec.sides[0].recipe.command:
                from passblame.jobs.benchmark import CommandJob

                waiting.clear()
                CommandJob(spec, self.scratch, self._workspace, self.host.progress).run(out, end)
                return
            while waiting:
                deadline = _share(end, len(waiting) + bool(saved) + timed + traced)
                self._run_side(spec, side := waiting.pop(0), out, deadline, saved)
                if spec.select and side.name == "base" and waiting:
                    spec = selecting(spec, self.select(out / RESULTS_FILE))
                    self.selected = spec.only_tests
            if saved:
                self._pair(spec, out, _share(end, 1 + timed + traced), saved)
            if timed:
                self._time(spec, out, _share(end, 1 + bool(traced)))
            if spec.trace:
                self._trace(spec, spec.trace, out, end)
        except Stopped as signal:
            for side in waiting:
                closing = End(0, 0, *error_and_log(signal))
                _close(_opening(spec, side, side.name), None, out, closing)
            raise
        finally:
            if saved:
                saved.remove()

    def until_stopped(self, spec: JobSpec, out: Path) -> Stopped | None:
        try:
            self.run(spec, out)
        except Stopped as signal:
            return signal
        return None

    def _fetch(self, spec: JobSpec, side: Side, deadline: float) -> None:
        if side in self._code:
            return
        root, folder = self.host.root, self.scratch / side.name / "checkout"
        if root and side.commit is None and not (side.recipe.install or self.host.sandbox):
            self._code[side] = root
            return
        from passblame.environments.git import check_out, copy_working_folder

        self._code[side] = folder
        try:
            if side.commit and self.remote:
                self.host.progress(f"{side.name}: checking out {side.commit[:7]}")
                trusted = self.host.trusted
                check_out(self.remote, side.commit, folder, trusted=trusted, deadline=deadline)
            elif root and side.commit is None:
                copy_working_folder(root, folder)
            else:
                raise SetupError("a side with no commit needs a working folder as its source")
        except SetupError as error:
            self._code[side] = error
        except OSError as error:
            self._code[side] = SetupError(f"could not check the code out: {error}")

    def _list_files(self, side: Side) -> None:
        """For a later job that times calls. Not once tested code has run."""
        from passblame.environments.git import versions

        folder = self._code[side] if side.commit else self.host.root
        if side not in self._files and isinstance(folder, Path) and not self._workspaces:
            self._files[side] = versions(folder)

    def _run_side(
        self, spec: JobSpec, side: Side, out: Path, deadline: float, saved: SavedLaunches | None
    ) -> None:
        def command(workspace: Workspace, side_out: Path) -> list[str]:
            self.host.progress(f"{side.name}: running the tests")
            code, given = self._code[side], self.scratch / side.name / "given"
            assert isinstance(code, Path)
            paths = {
                "--out": side_out,
                "--top": code,
                "--save": saved.folder(side.name) if saved else None,
                "--progress": side_out / COUNTS_FILE if self.watch else None,
            }
            if spec.reuse and side.name == "base":
                self.evidence = side_out / ARTIFACTS_FOLDER
            elif spec.reuse and self.evidence:
                from passblame.jobs.sections import carry_evidence

                carry_evidence(self.evidence, given / "evidence")
                paths["--evidence"] = given / "evidence"
            return runner_command(spec, side, workspace, deadline, given, paths)

        self._section(spec, side, side.name, out, deadline, command)

    def _pair(self, spec: JobSpec, out: Path, deadline: float, saved: SavedLaunches) -> None:
        def command(workspace: Workspace, side_out: Path) -> list[str]:
            return saved.command(workspace, out / RESULTS_FILE, side_out, deadline)

        head = next(side for side in spec.sides if side.name == "head")
        self._section(spec, head, PAIRING, out, deadline, command)

    def _time(self, spec: JobSpec, out: Path, deadline: float) -> None:
        from passblame.jobs.timing import Place, only_tests_differ, time_calls

        def place(side: Side) -> Place:
            workspace = self._workspace(spec, side, deadline)
            arguments = ("--top", str(self._code[side]), *suite_arguments(spec, side, workspace))
            return Place(workspace, self.scratch / side.name / "out", arguments)

        self.host.progress("timing the calls")
        head = next(side for side in spec.sides if side.name == "head")
        base = next((side for side in spec.sides if side.name == "base"), head)
        files = self._files.get(base), self._files.get(head)
        only_tests = base.recipe == head.recipe and only_tests_differ(*files)
        time_calls(spec, place, only_tests, _opening(spec, head, TIMING), out, deadline)

    def _trace(self, spec: JobSpec, tool: str, out: Path, end: float) -> None:
        from passblame.jobs.tracing import Tracer

        tracer = Tracer(tool, self.scratch)
        for done, side in enumerate(spec.sides):
            deadline = _share(end, len(spec.sides) - done)
            try:
                workspace = self._workspace(spec, side, deadline)
                self.host.progress(f"{side.name}: tracing with {tool}")
                tracer.capture(
                    side.name, workspace, suite_arguments(spec, side, workspace), deadline
                )
            except SetupError as failure:
                tracer.fail(side.name, str(failure), failure.log)
        tracer.close(out, _opening(spec, spec.sides[-1], TRACING))

    def _section(
        self,
        spec: JobSpec,
        side: Side,
        name: str,
        out: Path,
        deadline: float,
        command: Callable[[Workspace, Path], list[str]],
    ) -> None:
        """Run a command that writes one section, in the side's environment."""
        began, side_out = time.monotonic(), None
        error, log = "the job broke", None
        try:
            workspace = self._workspace(spec, side, deadline)
            side_out = Path(tempfile.mkdtemp(dir=self.scratch / side.name / "out"))
            words, counts = command(workspace, side_out), side_out / COUNTS_FILE
            watching = self.watch if name == side.name else None
            with watching(name, counts) if watching else contextlib.nullcontext(self.echo) as echo:
                done = workspace.shell.run(
                    words,
                    workspace.folder,
                    deadline=deadline,
                    echo=echo,
                    started=self.while_running,
                )
            error = f"the runner {done.how} before it had finished"
            log = without_noise(done.tail) or None
            if done.code is None:
                what = "the pairing" if name == PAIRING else "the tests"
                error = f"{what} ran past the job's time limit of {_spoken(spec.budget_seconds)}"
        except Stopped as signal:
            error, log = error_and_log(signal)
            raise
        except Exception as failure:
            error, log = error_and_log(failure)
            if isinstance(failure, SetupError):
                self.host.progress(f"{side.name}: {error}")
        finally:
            side_out = None if side_out is None or side_out.is_symlink() else side_out
            seconds = round(time.monotonic() - began, 3)
            _close(_opening(spec, side, name), side_out, out, End(0, 0, error, log, seconds))

    def _workspace(self, spec: JobSpec, side: Side, deadline: float) -> Workspace:
        if side not in self._workspaces:
            code, say = self._code[side], self.host.progress
            if isinstance(code, SetupError):
                raise code
            host = replace(self.host, progress=lambda line: say(f"{side.name}: {line}"))
            compared = any(each.commit for each in spec.sides)
            builder = Builder(host, side.recipe, code, self.scratch / side.name, deadline, compared)
            try:
                self._workspaces[side] = builder.build()
            except SetupError as error:
                self._code[side] = error
                raise
        return self._workspaces[side]


def _share(end: float, steps: int) -> float:
    """The deadline for the first of so many steps. One that hangs must leave the others theirs."""
    return end - (end - time.monotonic()) * (1 - 1 / steps)


def _spoken(seconds: int) -> str:
    return f"{seconds // 60} min" if seconds % 60 == 0 else f"{seconds} s"


def _close(opening: Environment, side_out: Path | None, out: Path, closing: End) -> None:
    from passblame.jobs.sections import carry_section

    carry_section(side_out, out, opening, closing)


def _opening(spec: JobSpec, side: Side, name: str) -> Environment:
    return Environment(
        side=name,
        commit=side.commit,
        python=side.recipe.python or "unknown",
        compiler="triton",
        compiler_version=None,
        device="cuda" if spec.cell.device == "cuda" else "cpu",
        arch=spec.cell.arch,
        runner_version=__version__,
    )
