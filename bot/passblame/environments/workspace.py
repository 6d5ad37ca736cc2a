"""Make one side ready to run: its code, its packages, and the surroundings of its commands."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import passblame_runner
from passblame.environments import SetupError, cache_folder
from passblame.environments.index import Index, read_index
from passblame.environments.interpreter import Interpreter, find_python, inspect
from passblame.environments.named_paths import check_package, check_python
from passblame.environments.overlay import overlay, packages_folder
from passblame.environments.process import Shell
from passblame.environments.sources import as_source
from passblame.environments.variables import untrusted_variables
from passblame.environments.venv import Move, editable_folders, make_venv, names_working_folder
from passblame.spec import Recipe
from passblame_runner.processes.group import to_stderr

if TYPE_CHECKING:
    from passblame.environments.sandbox import Sandbox

RUNNER_PACKAGE = Path(passblame_runner.__file__).resolve().parent
RUNNER_NEEDS = ("numpy", "pytest")
# A sandbox gives each by itself, so tested code cannot swap one for a link.
_WRITABLE = ("checkout", "home", "venv", "packages", "out")


@dataclass(frozen=True)
class Host:
    """What a job takes from the machine and the person or engine that started it."""

    root: Path | None  # the working folder, if the source is one
    # Trusted code is the user's own: it gets their variables, and shares their caches.
    trusted: bool
    project: Path = Path()  # where a recipe applies, from the repository's top
    tested: Path = Path()  # where pytest starts, likewise
    python: str = sys.executable
    sandbox: "Sandbox | None" = None
    hidden: tuple[Path, ...] = ()
    progress: Callable[[str], None] = field(default=lambda line: None)


@dataclass(frozen=True)
class Workspace:
    python: str
    folder: Path  # where pytest starts
    shell: Shell
    move: Move
    compile_cache: Path


def runner_folder(parent: Path) -> Path:
    """A folder that holds `passblame_runner` and nothing else of ours."""
    folder = parent / "runner"
    folder.mkdir(parents=True, exist_ok=True)
    link = folder / RUNNER_PACKAGE.name
    if not link.is_symlink():
        link.symlink_to(RUNNER_PACKAGE)
    return folder


def with_path(
    variables: dict[str, str], folders: Sequence[Path], own_path: str, python: str
) -> dict[str, str]:
    """`variables` with these folders ahead on Python's path, and their programs on the shell's."""
    programs = [Path(python).parent, *(f / "bin" for f in folders if (f / "bin").is_dir())]
    return variables | {
        "PYTHONPATH": _joined([*folders, own_path]),
        "PATH": _joined([*programs, variables.get("PATH", os.defpath)]),
    }


def _joined(entries: Iterable[str | Path]) -> str:
    return os.pathsep.join(str(entry) for entry in entries if entry)


@dataclass
class Builder:
    host: Host
    recipe: Recipe
    code: Path  # the checkout, or the working folder itself
    scratch: Path  # this side's own
    deadline: float
    compared: bool  # whether some side is a checkout, so that an installed copy must not stand in

    def build(self) -> Workspace:
        host, recipe, project = self.host, self.recipe, self.code / self.host.project
        for folder in (project, self.code / host.tested):
            if not folder.is_dir():
                raise SetupError(f"this commit has no folder {folder.relative_to(self.code)}")
        for name in (*_WRITABLE, "given"):
            (self.scratch / name).mkdir(parents=True, exist_ok=True)
        python = find_python(recipe.python, host.python)
        if host.sandbox and recipe.python:
            check_python(python)
        interpreter = inspect(python)
        index = read_index(interpreter.prefixes[0])
        for path in self._named_paths() if host.sandbox else ():
            check_package(path, index, host.hidden)
        move = Move(host.root, self.code, (*interpreter.prefixes, str(cache_folder())))
        variables = self._variables(index if recipe.install or not host.trusted else Index({}))
        python = interpreter.executable
        if recipe.install or (self.code != host.root and names_working_folder(interpreter, move)):
            python = str(make_venv(interpreter, self.scratch / "venv", move))
        folders = self._packages(interpreter, index, variables)
        own_path = _joined(
            move(os.path.abspath(entry))
            for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
            if entry
        )
        if recipe.install:
            variables |= {"VIRTUAL_ENV": str(self.scratch / "venv")}
            variables["PATH"] = _joined([Path(interpreter.executable).parent, variables["PATH"]])
            ready = with_path(variables, folders, own_path, python)
            self._install(recipe.install, self._shell(ready, interpreter, folders, index), project)
            folders += editable_folders(self.scratch / "venv", self.code)
        elif self.compared and _has_src_layout(project):
            folders.append(project / "src")
        folders.insert(0, runner_folder(self.scratch / "given"))
        return Workspace(
            python=python,
            folder=self.code / host.tested,
            shell=self._shell(
                with_path(variables, folders, own_path, python), interpreter, folders
            ),
            move=move,
            compile_cache=(cache_folder() if host.trusted else self.scratch / "home") / "compiles",
        )

    def _named_paths(self) -> list[Path]:
        """Those of the config's packages that lie on this machine, outside the side's folders."""
        sources = (as_source(text, self.code) for text in self.recipe.packages)
        paths = (Path(source.location) for source in sources if source and source.local)
        return [path for path in paths if not path.is_relative_to(self.scratch)]

    def _variables(self, index: Index) -> dict[str, str]:
        # A new venv or home has no `pip.conf`, so its settings travel as variables.
        own = {"PATH": os.defpath, **os.environ, **index.variables()}
        if self.host.trusted:
            return own
        return untrusted_variables(own, self.scratch / "home", bool(self.host.sandbox))

    def _packages(
        self, interpreter: Interpreter, index: Index, variables: dict[str, str]
    ) -> list[Path]:
        project, wanted, private = self.code / self.host.project, list(self.recipe.packages), None
        options: tuple[str, ...] = ()
        if self.recipe.requirements:
            from passblame.environments.requirements import read_requirements

            listed = read_requirements(project, self.recipe.requirements, self.code)
            wanted, options = [*wanted, *listed.packages], listed.index_options
        installed = interpreter.installed()
        tools = (*RUNNER_NEEDS, "pip") if self.recipe.install else RUNNER_NEEDS
        wanted += [name for name in tools if name not in installed]
        if wanted and not self.host.trusted:
            from passblame.environments.installer import Private

            shell = self._shell(variables, interpreter, [], index)
            private = Private(self.scratch / "packages", shell)
        return overlay(
            wanted,
            interpreter,
            folder=project,
            index_options=options,
            private=private,
            deadline=self.deadline,
            progress=self.host.progress,
        )

    def _install(self, command: str, shell: Shell, project: Path) -> None:
        self.host.progress("running the install command")
        done = shell.run(["sh", "-ec", command], project, deadline=self.deadline, echo=to_stderr)
        if done.code != 0:
            raise SetupError(f"the install command {done.how}", done.tail or None)

    def _shell(
        self,
        variables: dict[str, str],
        interpreter: Interpreter,
        folders: Sequence[Path],
        index: Index | None = None,  # given for a step that installs, and so needs the network
    ) -> Shell:
        if self.host.sandbox is None:
            return Shell(variables)
        from passblame.environments.installer import uv_program
        from passblame.environments.sandbox.model import Reach

        # Only what the machine or the config names is shown, never a path that tested code chose.
        shared = packages_folder()
        readable = [
            *interpreter.prefixes,
            *interpreter.path,
            *(os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH")),
            *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep),
            *map(str, self._named_paths()),
            *(str(f) for f in folders if f.parent == shared and ".." not in f.parts),
            *map(str, [uv_program(), *index.local_paths()] if index else []),
        ]
        outside = [Path(p) for p in readable if p.startswith("/")]
        reach = Reach(
            readable=(
                *(path for path in outside if not path.is_relative_to(self.scratch)),
                RUNNER_PACKAGE,
                self.scratch / "given",
            ),
            writable=tuple(self.scratch / name for name in _WRITABLE),
            hidden=self.host.hidden,
            network=index is not None,
        )
        if index:  # builds outgrow the sandbox's /tmp, which is held in memory
            variables = variables | {"TMPDIR": str(self.scratch / "home")}
        return self.host.sandbox.shell(variables, reach)


def _has_src_layout(project: Path) -> bool:
    packaged = any((project / name).is_file() for name in ("pyproject.toml", "setup.py"))
    return packaged and any(project.glob("src/*/__init__.py"))
