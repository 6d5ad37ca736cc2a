"""The report goes to stdout, and all else to stderr."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

import click

from passblame.cli.html_file import write_html

if TYPE_CHECKING:
    from passblame.report import Report

format_option = click.option(
    "--format",
    "view",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    default="text",
    show_default=True,
    help="The form of the report.",
)


def progress(line: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(f"passblame: {line}", err=True)


def show(report: "Report", view: str) -> int:
    """Print the report, and return the exit code of its verdict."""
    from passblame.report import render

    write_html(report)
    print_report(render(report, view))
    return report.verdict.exit_code


def print_report(text: str) -> None:
    text = text.rstrip("\n") + "\n"
    try:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.flush()
    except BrokenPipeError:  # such as `| head`; the verdict stands
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show_failure(why: str, view: str) -> None:
    from passblame.report import CellResult, Report

    show(Report(cells=(CellResult(failure=why),)), view)
