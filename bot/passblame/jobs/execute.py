"""Carry out a job's spec on this machine. Engines and the terminal all come through here."""

import os
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from passblame.environments import SetupError
from passblame.environments.process import Stopped
from passblame.environments.workspace import Builder, Host, Workspace
from passblame.jobs.spec import JobSpec, Side
from passblame_runner import __version__
from passblame_runner.records import RESULTS_FILE, End, Environment

if TYPE_CHECKING:
    from passblame.environments.git import Remote

# The runner is told to stop this much earlier than it is killed, so that it can close its section.
CLOSING_SECONDS = 15
_FLAGS = ("-q", "-qq", "-v", "-vv", "-x", "-s")  # pytest's commonest options that take no value


@dataclass
class Execution:
    """Runs specs. A side is set up once, so a retry through the same object starts at once."""

    host: Host
    scratch: Path
    remote: "Remote | None" = None
    while_running: Callable[[], None] = lambda: None  # work to do once the runner has started
    _workspaces: dict[Side, Workspace] = field(default_factory=dict)
    _code: dict[Side, Path | SetupError] = field(default_factory=dict)

    def run(self, spec: JobSpec, out: Path) -> None:
        """Write `out/results.jsonl`, with a closed section for each side whatever happens.

        If the process is asked to stop, that is done first, and then `Stopped` is raised.
        """
        out.mkdir(parents=True, exist_ok=True)
        (out / RESULTS_FILE).write_bytes(b"")
        end = time.monotonic() + spec.budget_seconds
        waiting = list(spec.sides)
        try:
            # All fetching is over before any tested code runs.
            for side in spec.sides:
                self._fetch(spec, side, end)
            while waiting:
                # A side that hangs must leave the other its share.
                deadline = end - (end - time.monotonic()) * (1 - 1 / len(waiting))
                self._run_side(spec, waiting.pop(0), out, deadline)
        except Stopped as signal:
            for side in waiting:
                _close(spec, side, None, out, End(0, 0, f"the job was stopped by {signal}"))
            raise

    def _fetch(self, spec: JobSpec, side: Side, deadline: float) -> None:
        if side in self._code:
            return
        root, folder = self.host.root, self.scratch / side.name / "checkout"
        if root and side.commit is None and not (side.recipe.install or self.host.confined):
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

    def _run_side(self, spec: JobSpec, side: Side, out: Path, deadline: float) -> None:
        began, side_out = time.monotonic(), None
        error, log = "the job broke", None
        try:
            workspace = self._workspace(spec, side, deadline)
            side_out = Path(tempfile.mkdtemp(dir=self.scratch / side.name / "out"))
            self.host.progress(f"{side.name}: running the tests")
            done = workspace.shell.run(
                self._command(spec, side, workspace, side_out, deadline),
                workspace.folder,
                deadline=deadline,
                echo=True,
                started=self.while_running,
            )
            error, log = f"the runner {done.how} before it had finished", done.tail or None
            if done.code is None:
                error = f"the tests ran past the job's time limit of {_spoken(spec.budget_seconds)}"
        except SetupError as failure:
            error, log = str(failure), failure.log
            self.host.progress(f"{side.name}: {error}")
        except Stopped as signal:
            error = f"the job was stopped by {signal}"
            raise
        except Exception as failure:
            error, log = f"the job broke: {failure!r:.300}", traceback.format_exc()
        finally:
            side_out = None if side_out is None or side_out.is_symlink() else side_out
            seconds = round(time.monotonic() - began, 3)
            _close(spec, side, side_out, out, End(0, 0, error, log, seconds))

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

    def _command(
        self, spec: JobSpec, side: Side, workspace: Workspace, out: Path, deadline: float
    ) -> list[str]:
        given = self.scratch / side.name / "given"
        left = deadline - time.monotonic()
        options = {
            "--out": out,
            "--side": side.name,
            "--commit": side.commit,
            "--device": spec.cell.device,
            "--arch": spec.cell.arch,
            "--seconds": max(1, int(left - min(CLOSING_SECONDS, left / 5))),
            "--cache": workspace.compile_cache,
        }
        if spec.only_tests:
            (given / "only").write_text("".join(f"{test}\n" for test in spec.only_tests), "utf-8")
            options["--only"] = given / "only"
        command = [workspace.python, "-m", "passblame_runner"]
        command += [str(part) for pair in options.items() if pair[1] for part in pair]
        command += ["--reduce"] if spec.reduce and side.name == "head" else []
        arguments = [workspace.move(argument) for argument in spec.pytest_args]
        if side.name == "base" and side.commit:
            (given / "empty").mkdir(exist_ok=True)
            arguments = _less_absent_paths(arguments, workspace.folder, given / "empty")
        return [*command, "--", *arguments]


def _less_absent_paths(arguments: Sequence[str], folder: Path, empty: Path) -> list[str]:
    """Test files that head added are not on base, and pytest would refuse to run the others."""
    paths = {
        number: os.path.lexists(folder / argument.partition("::")[0])
        for number, (before, argument) in enumerate(zip(("", *arguments), arguments, strict=False))
        if not argument.startswith(("-", "@"))
        if not before.startswith("-") or "=" in before or before in _FLAGS
    }
    # What follows a plain script are its own arguments.
    script = paths.get(0) and arguments[0].endswith(".py") and "test" not in arguments[0]
    if script or "--pyargs" in arguments or all(paths.values()):
        return list(arguments)
    kept = [argument for number, argument in enumerate(arguments) if paths.get(number, True)]
    return kept if any(paths.values()) else [*kept, str(empty)]


def _spoken(seconds: int) -> str:
    return f"{seconds // 60} min" if seconds % 60 == 0 else f"{seconds} s"


def _close(spec: JobSpec, side: Side, side_out: Path | None, out: Path, closing: End) -> None:
    from passblame.jobs.sections import carry_section

    opening = Environment(
        side=side.name,
        commit=side.commit,
        python=side.recipe.python or "unknown",
        compiler="triton",
        compiler_version=None,
        device="cuda" if spec.cell.device == "cuda" else "cpu",
        arch=spec.cell.arch,
        runner_version=__version__,
    )
    carry_section(side_out, out, opening, closing)
