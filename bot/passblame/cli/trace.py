"""`passblame trace`: where inside the kernels the time went."""

import json
from pathlib import Path

import click

from passblame.cli import COULD_NOT_TELL
from passblame.cli.out import is_foreign, refusal
from passblame.cli.output import format_option, progress
from passblame.report.traces import TraceReport, render, write_files
from passblame.report.traces.files import MARKS
from passblame.templating.escape import one_line
from passblame.templating.rendering import render_template
from passblame_runner.traces import Summary, Trace, TraceError, read_trace, summarise


@click.command()
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("head", type=click.Path(path_type=Path), required=False)
@format_option
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write a page of timelines, and a file for Perfetto, to this folder.",
)
def trace(base: Path, head: Path | None, view: str, out: Path | None) -> int:
    """Summarise a trace, or rank what changed from BASE to HEAD.

    Each is a file or a folder from IKET, Proton or the torch profiler, plain or gzipped.
    Exits 1 if a range or kernel is slower, and 2 if a trace is empty or cannot be read.
    """
    try:
        traces, summaries = zip(*(_read(path) for path in (base, head) if path), strict=True)
        report = TraceReport(*summaries)
        text = render(report, view)
        if out:
            for name, mark in MARKS.items():
                if is_foreign(out / name, mark):
                    return _fail(refusal(out / name), view)
            page, perfetto = write_files(out, report, *traces)
            progress(f"wrote {page}, and {perfetto} for Perfetto")
    except TraceError as error:
        return _fail(str(error), view)
    except OSError as error:
        return _fail(f"cannot write {error.filename or out}: {error.strerror}", view)
    click.echo(text.encode(errors="replace"), nl=False)
    return report.verdict.exit_code


def _read(path: Path) -> tuple[Trace, Summary]:
    found = read_trace(path)
    try:
        return found, summarise(found)
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from None


def _fail(why: str, view: str) -> int:
    """A script that asked for JSON or Markdown still gets it."""
    click.echo(f"Error: {one_line(why)}", err=True)
    if view == "json":
        click.echo(json.dumps({"verdict": "inconclusive", "error": why, "kernels": []}, indent=2))
    elif view == "markdown":
        click.echo(render_template("traces/failure.md.j2", {"why": why}), nl=False)
    return COULD_NOT_TELL
