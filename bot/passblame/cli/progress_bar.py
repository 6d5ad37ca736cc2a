"""In a terminal: how far a side's tests have come, beneath their output."""

import codecs
import contextlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from passblame.templating.rendering import render_template


class _Bar:
    def __init__(self, side: str, counts: Path) -> None:
        self._side, self._counts = side, counts
        self._began: float | None = None  # when the tests had been collected
        self.line = ""  # of their output, which has not ended

    def __call__(self) -> RenderableType:
        done = total = launches = findings = 0
        with contextlib.suppress(OSError, ValueError):
            done, total, launches, findings = json.loads(self._counts.read_bytes())
        if total and self._began is None:
            self._began = time.monotonic()
        spent = time.monotonic() - (self._began or 0)
        values = {"done": done, "total": total, "launches": launches, "findings": findings}
        values["seconds_left"] = round(spent / done * (total - done)) if 0 < done < total else 0
        words = render_template("replies/progress.txt.j2", values, {}).strip()
        row = Table.grid(padding=(0, 1))
        row.add_row(
            self._side, ProgressBar(total or None, done, width=16), Text(words, no_wrap=True)
        )
        return Group(*[Text.from_ansi(self.line)] * bool(self.line), row)


@contextlib.contextmanager
def showing(side: str, counts: Path) -> Iterator[Callable[[bytes], None]]:
    """Gives what takes the tests' output. The runner keeps its counts in that file."""
    bar, console = _Bar(side, counts), Console(stderr=True, highlight=False)
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def take(output: bytes) -> None:
        lines, ended, bar.line = (bar.line + decoder.decode(output)).rpartition("\n")
        if ended:
            console.print(Text.from_ansi(lines), soft_wrap=True)

    try:
        with Live(console=console, transient=True, get_renderable=bar, redirect_stdout=False):
            yield take
    finally:
        take(b"\n" if bar.line else b"")
