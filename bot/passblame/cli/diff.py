"""`passblame diff`: compare results that were written earlier."""

from pathlib import Path

import click

from passblame.cli.output import format_option, show
from passblame.compare import compare
from passblame.report import CellResult, Report
from passblame.results import ResultsError, Section, read_results
from passblame_runner.records import RESULTS_FILE


@click.command()
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("head", type=click.Path(path_type=Path))
@format_option
def diff(base: Path, head: Path, view: str) -> int:
    """Compare two results files, or the --out folders that hold them."""
    before, after = _section(base, "base"), _section(head, "head")
    folder = head if head.is_dir() else head.parent
    report = Report(
        cells=(CellResult(comparison=compare(before, after), folder=str(folder)),),
        base_commit=before.environment.commit if before.environment else None,
        head_commit=after.environment.commit if after.environment else None,
    )
    return show(report, view)


def _section(path: Path, side: str) -> Section:
    try:
        return read_results(path / RESULTS_FILE if path.is_dir() else path).side_or_last(side)
    except ResultsError as error:
        raise click.ClickException(str(error)) from None
