"""A report as one HTML file, with its downloads inside. It needs nothing of the service."""

import base64
import hashlib
from pathlib import Path

from markupsafe import Markup

from passblame.report import CellResult, Report
from passblame.report.html.frame import framed
from passblame.report.html.page import Values, render_page
from passblame.report.html.report import report_values
from passblame_runner.records import ARTIFACTS_FOLDER

MAX_EMBEDDED_BYTES = 32 << 20


def report_html(report: Report) -> bytes:
    values = report_values(report, _Folder(), on_github=False)
    return render_page("standalone", values)


class _Folder:
    """The artifacts in each cell's output folder."""

    def __init__(self) -> None:
        self._room = MAX_EMBEDDED_BYTES

    def read(self, cell: CellResult, name: str) -> bytes | None:
        if cell.folder is None:
            return None
        path = Path(cell.folder, ARTIFACTS_FOLDER, name)
        try:
            if not path.is_file() or path.stat().st_size > MAX_EMBEDDED_BYTES:
                return None
            content = path.read_bytes()
        except OSError:
            return None
        # So that a link in someone else's results cannot put a file of ours into the report.
        return content if name.startswith(hashlib.sha256(content).hexdigest()) else None

    def download(self, cell: CellResult, name: str, role: str) -> str | None:
        if (content := self._embedded(cell, name)) is None:
            return None
        return Markup(f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}")

    def frame(self, cell: CellResult, name: str) -> Values | None:
        content = self._embedded(cell, name)
        if content is None:
            return None
        return {"srcdoc": Markup.escape(framed(content).decode(errors="replace"))}

    def series(self, cell: CellResult, keys: list[str]) -> dict[str, str]:
        return {}

    def _embedded(self, cell: CellResult, name: str) -> bytes | None:
        content = self.read(cell, name)
        if content is None or len(content) > self._room:
            return None
        self._room -= len(content)
        return content
