"""What `run` and `triage` share: their options, and the way from a job's spec to a report."""

import contextlib
import hashlib
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passblame.cli.out import filling, new_run_folder
from passblame.cli.output import format_option, progress, show
from passblame.cli.project import Project, find_project
from passblame.config import Config
from passblame.environments.interpreter import active_python
from passblame.environments.process import Stopped, stopping_on_signals
from passblame.environments.sources import as_source
from passblame.environments.workspace import Host
from passblame.jobs.execute import Execution
from passblame.spec import DEVICES, TRACE_TOOLS, JobKind, JobSpec, Recipe, Side
from passblame_runner.gpus import DEFAULT_ARCH, GPUS

if TYPE_CHECKING:
    from passblame.compare import Comparison

UNLIMITED_SECONDS = 7 * 24 * 3600

Command = Callable[..., int]
_OPTIONS = (
    click.option(
        "--python", metavar="EXE", help="The environment to test in.  [default: the active one]"
    ),
    click.option(
        "--device",
        type=click.Choice(DEVICES, case_sensitive=False),
        help="Where kernels run.  [default: auto]",
    ),
    click.option(
        "--arch",
        type=click.Choice(list(GPUS), case_sensitive=False),
        metavar="ARCH",
        help=f"What to compile for: {', '.join(GPUS)}. With --device auto, a GPU is used only if "
        f"it is of this kind.  [default: {DEFAULT_ARCH}]",
    ),
    click.option("--reduce", is_flag=True, help="Shrink each compiler fault to a reproducer."),
    click.option(
        "--profile/--no-profile",
        default=None,
        help="Time the calls on the GPU, and list the launches' resources.",
    ),
    click.option(
        "--trace",
        type=click.Choice(TRACE_TOOLS, case_sensitive=False),
        help="Profile, and trace the tests with this tool.",
    ),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Where to keep results.jsonl and its artifacts.",
    ),
    format_option,
    click.option(
        "--config",
        "config_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The config to use.  [default: .github/passblame.yml]",
    ),
    click.option("--cell", metavar="NAME", help="Run as this cell of the config's matrix."),
    click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED),
)


def suite_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def with_option(name: str, variable: str, whose: str) -> Callable[[Command], Command]:
    text = f"Put a pin, wheel or path ahead of {whose} packages. May be repeated."
    return click.option(name, variable, multiple=True, metavar="REQ", help=text)


@dataclass(frozen=True)
class Suite:
    """The shared options, as click hands them over."""

    python: str | None
    device: str | None
    arch: str | None
    reduce: bool
    profile: bool | None
    trace: str | None
    out: Path | None
    view: str
    config_file: Path | None
    cell: str | None
    pytest_args: tuple[str, ...]

    @cached_property
    def project(self) -> Project:
        return find_project(self.config_file)

    def recipe(self, packages: Sequence[str], python: str | None, configured: bool) -> Recipe:
        """The command line's choices, over the config's recipe if that applies."""
        applies = configured or self.cell is not None
        recipe = self.project.cell(self.cell).recipe if applies else Recipe()
        return replace(
            recipe,
            python=python or self.python or recipe.python,
            packages=(*map(anchored, packages), *recipe.packages),
        )

    @cached_property
    def host(self) -> Host:
        project = self.project
        # The config's tests are named from its own folder, and the command line's from here.
        from_config = not self.pytest_args and project.config is not None
        return Host(
            root=project.top,
            trusted=True,
            project=project.home.relative_to(project.top),
            tested=(project.home if from_config else project.here).relative_to(project.top),
            python=active_python(),
            progress=progress,
        )

    def report(
        self, sides: Sequence[Side], reuse: bool = False, select: bool = False, **facts: Any
    ) -> int:
        """Run the sides, print the report and return the exit code. `facts` go to the report."""
        project, spec, host = self.project, self.spec(sides), self.host
        spec = replace(spec, reuse=reuse)
        out = self.out_folder()
        with filling(out) as work, scratch_folder(project.top) as scratch:
            execution = Execution(
                host, scratch, while_running=partial(_prepare_the_report, self.view)
            )
            if any(side.commit for side in sides):
                from passblame.environments.git import Remote

                execution.remote = Remote(str(project.top))
            if select and (chooser := self._chooser(*sides)):
                spec, execution.select = replace(spec, select=True), chooser
            if sys.stderr.isatty():
                from passblame.cli.progress_bar import showing

                execution.watch = showing
            try:
                comparison = self.compare(execution, spec, work)
            except Stopped as signal:
                from passblame.cli.phases import CutShort

                if not isinstance(signal, CutShort):
                    raise
                comparison = signal.so_far

        from passblame.report import CellResult, Report

        cell = CellResult(spec.cell.name, comparison, folder=str(out))
        return show(Report(cells=(cell,), **facts), self.view)

    def _chooser(self, base: Side, head: Side) -> Callable[[Path], tuple[str, ...]] | None:
        from passblame.cli.selection import changes_between
        from passblame.phases.selection import select
        from passblame.results import read_results

        changes = changes_between(self.project.top, self.project.config or Config(), base, head)
        if changes is None:
            progress("every test runs, as more has changed than Python functions")
            return None
        return lambda results: select(read_results(results).side("base"), changes)

    def spec(self, sides: Sequence[Side]) -> JobSpec:
        config, cell = self.project.config, self.project.cell(self.cell).cell
        # A cell that needs a GPU is for its runner; a laptop should still get an answer.
        device = self.device or (cell.device if self.cell else "auto")
        return JobSpec(
            id="terminal",
            kind=JobKind.VALIDATE,
            repository="",
            cell=replace(cell, device=device, arch=self.arch or cell.arch),
            sides=tuple(sides),
            pytest_args=self.pytest_args or (config.tests if config else ()),
            budget_seconds=config.timeout_minutes * 60 if config else UNLIMITED_SECONDS,
            reduce=self.reduce,
        )

    def compare(self, execution: Execution, spec: JobSpec, out: Path) -> "Comparison":
        stopped = execution.until_stopped(spec, out)

        from passblame.cli.phases import finish
        from passblame.compare import Profiling
        from passblame.phases import Rules

        flagged = self.profile is not None or self.trace is not None
        asked = Profiling(bool(self.profile), self.trace, asked=True) if flagged else None
        rules = Rules.of(self.project.config or Config(), asked)
        return finish(execution, spec, out, rules, stopped)

    def out_folder(self) -> Path:
        return self.out or new_run_folder()


def anchored(requirement: str) -> str:
    """A path on the command line starts here, not in a side's checkout."""
    source = as_source(requirement, Path.cwd())
    if source is None or not source.local:
        return requirement
    extras = f"[{','.join(source.extras)}]" if source.extras else ""
    return f"{source.location}{extras}{f' ; {source.marker}' if source.marker else ''}"


@contextlib.contextmanager
def scratch_folder(top: Path) -> Iterator[Path]:
    """The same folder each time if it is free. A kernel's path is part of its compile cache key."""
    name = hashlib.sha256(os.fsencode(f"{os.getuid()} {top}")).hexdigest()[:8]
    folder = Path(tempfile.gettempdir(), f"passblame-{name}")
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        folder = Path(tempfile.mkdtemp(prefix="passblame-"))
    try:
        with stopping_on_signals():
            yield folder.resolve()
    except Stopped:
        raise click.Abort from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _prepare_the_report(view: str) -> None:
    """Import and compile what the report needs while this process waits for the runner."""
    from passblame.report import Report, render

    for name in ("passblame.jobs.sections", "passblame.cli.phases"):
        importlib.import_module(name)
    render(Report(()), view)
