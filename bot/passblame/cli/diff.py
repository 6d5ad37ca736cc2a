"""`passblame diff`: compare results that were written earlier, by us or by another tool."""

from dataclasses import replace
from pathlib import Path

import click

from passblame.cli.html_file import html_option
from passblame.cli.output import format_option, show
from passblame.compare import compare
from passblame.history import History
from passblame.history.earlier import read_earlier
from passblame.report import CellResult, Report
from passblame.results import Results, ResultsError, Section
from passblame.results.formats.files import read_run
from passblame.templating.rendering import render_template
from passblame_runner.collector import collector_paused
from passblame_runner.records import Better

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("base", type=_PATH)
@click.argument("head", type=_PATH)
@click.option(
    "--history",
    "earlier",
    type=_PATH,
    metavar="FILE_OR_DIR",
    help="Earlier runs, which decide how much of a change is noise.",
)
@click.option(
    "--better",
    type=click.Choice([each.value for each in Better], case_sensitive=False),
    help="Which way is better, for rows whose file does not say.",
)
@format_option
@html_option
@collector_paused()
def diff(base: Path, head: Path, earlier: Path | None, better: str | None, view: str) -> int:
    """Compare two results files, or the folders that hold them.

    They are passblame's own, or those of ttsem, JUnit, Triton's perf_report, Liger, PyTorch's
    benchmark database, pytest-benchmark, Google Benchmark or nvbench, plain or gzipped.
    """
    history: History = {}
    notes: list[str] = []
    one_job = base.resolve() == head.resolve()
    try:
        first = read_run(base, "base")
        second = first if one_job else read_run(head, "head")
        before, after = first.side_or_last("base"), second.side_or_last("head")
        _check_tools(before, after)
        if earlier:
            found = read_earlier(earlier, before, after, (base, head))
            history = found.history
            if found.later or found.unread or not found.runs:
                notes = render_template("report/earlier.txt.j2", vars(found)).splitlines()
    except ResultsError as error:
        raise click.ClickException(str(error)) from None
    if better:
        before, after = (_directed(side, Better(better)) for side in (before, after))
    # Only the output of one job shows that base and head took turns on one machine.
    rounds = None if one_job else Results(())
    comparison = compare(before, after, history=history, rounds=rounds, drift=True)
    folder = head if head.is_dir() else head.parent
    report = Report(
        cells=(CellResult(comparison=comparison, folder=str(folder)),),
        base_commit=before.environment.commit if before.environment else None,
        head_commit=after.environment.commit if after.environment else None,
        notes=tuple(filter(None, notes)),
    )
    return show(report, view)


def _check_tools(base: Section, head: Section) -> None:
    if base.complete and head.complete and base.environment and head.environment:
        before, after = base.environment.tool or "passblame", head.environment.tool or "passblame"
        if set(before.split(", ")).isdisjoint(after.split(", ")):
            raise ResultsError(f"base holds results of {before}, and head those of {after}")


def _directed(section: Section, better: Better) -> Section:
    rows = (row if row.better else replace(row, better=better) for row in section.measurements)
    return replace(section, measurements=tuple(rows))
