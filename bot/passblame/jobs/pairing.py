"""A follow-up job's pairing step: the sides save launches, and head's environment pairs them."""

import shutil
import tempfile
import time
from pathlib import Path

from passblame.environments.workspace import Workspace
from passblame.spec import JobSpec
from passblame_runner.artifacts import NO_ARGUMENTS, NO_MODULES
from passblame_runner.records import RESULTS_FILE


class SavedLaunches:
    """The folders in which the sides save. They hold tensors, and never leave this machine."""

    def __init__(self, spec: JobSpec, scratch: Path) -> None:
        self._spec, self._scratch = spec, scratch
        self._folders: dict[str, Path] = {}

    def folder(self, side: str) -> Path:
        folder = self._folders[side] = Path(tempfile.mkdtemp(dir=self._scratch / side / "out"))
        if not self._spec.profile:
            (folder / NO_ARGUMENTS).touch()
        if side == "head":  # whose compiler is there to make them again
            (folder / NO_MODULES).touch()
        return folder

    def command(self, workspace: Workspace, results: Path, out: Path, deadline: float) -> list[str]:
        """Call it once head's tests are over, since it shows base's launches to head's sandbox."""
        given = Path(tempfile.mkdtemp(dir=self._scratch / "head" / "given"))
        shutil.copyfile(results, given / RESULTS_FILE)
        if base := self._folders.get("base"):
            base.rename(given / "base")
        self._folders["base"] = given
        spec, left = self._spec, deadline - time.monotonic()
        options = {
            "--base": given / "base",
            "--head": self._folders.get("head", given),
            "--out": out,
            "--arch": spec.cell.arch,
            "--seconds": max(1, int(0.8 * left)),  # a compile that has begun is not cut short
        }
        command = [workspace.python, "-m", "passblame_runner.pairing", str(given / RESULTS_FILE)]
        command += [str(part) for pair in options.items() for part in pair]
        command += ["--profile"] if spec.profile else []
        return command + (["--same-code"] if len({s.commit for s in spec.sides}) == 1 else [])

    def remove(self) -> None:
        for folder in self._folders.values():
            shutil.rmtree(folder, ignore_errors=True)
