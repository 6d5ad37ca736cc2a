"""`--html FILE`: the report once more, as a page that needs nothing beside it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from passblame.report import Report

_CHOSEN = f"{__name__}.path"


def _choose(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Writes at once: a bad path costs no run, and one that breaks leaves no old verdict."""
    if path is None or context.resilient_parsing:
        return
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{path} exists, and is not named as an HTML file")
    from passblame.report import CellResult, Report

    context.meta[_CHOSEN] = path
    if path.is_file() or not path.exists():  # a pipe can take only one
        _write(Report((CellResult(failure="passblame did not get as far as a report"),)), path)


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    callback=_choose,
    expose_value=False,
    help="Also write the report, with all of its evidence, as one HTML file.",
)


def write_html(report: "Report") -> None:
    """If the command that is running was asked to."""
    context = click.get_current_context(silent=True)
    if context and (path := context.meta.get(_CHOSEN)):
        _write(report, path)


def _write(report: "Report", path: Path) -> None:
    from passblame.report.html.standalone import report_html

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(report_html(report))
    except OSError as error:
        raise click.ClickException(f"cannot write to {path}: {error.strerror}") from None
