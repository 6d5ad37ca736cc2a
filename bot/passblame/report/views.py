"""The views of a report. Jinja is imported on first use: the JSON view does without it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from passblame.report import states
from passblame.report.facts import report_facts
from passblame.report.layout import levels, template_values
from passblame.report.model import Report
from passblame.templating.escape import one_line
from passblame.templating.rendering import BUDGET_BYTES, render_template, render_within
from passblame_runner.records import Word

# The first line of a PR comment. Anyone can paste it, so look at a comment's author too.
MARKER = "<!-- passblame -->"

MAX_STATUS_CHARACTERS = 140
MAX_TITLE_CHARACTERS = 255
MAX_ANNOTATIONS = 50
_FILE_BUDGET_BYTES = 1_000_000  # a step summary may hold 1 MiB


class View(Word):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    COMMENT = "comment"
    STATUS = "status"
    CHECK_TITLE = "check-title"
    CHECK_SUMMARY = "check-summary"


_TEMPLATES = {
    View.TEXT: "report/terminal.txt.j2",
    View.MARKDOWN: "report/report.md.j2",
    View.COMMENT: "report/comment.md.j2",
    View.STATUS: "report/status.txt.j2",
    View.CHECK_TITLE: "report/check-title.txt.j2",
    View.CHECK_SUMMARY: "report/check-summary.md.j2",
}
_ONE_LINE = {View.STATUS: MAX_STATUS_CHARACTERS, View.CHECK_TITLE: MAX_TITLE_CHARACTERS}


@dataclass(frozen=True)
class Annotation:
    path: str
    line: int
    level: str  # "failure" or "warning", as the Checks API has them
    title: str
    message: str


def render(report: Report, view: View | str, overrides: Mapping[str, str] | None = None) -> str:
    """`overrides` maps template names to a repository's own text. Using one starts a process."""
    view = View(view)
    if view is View.JSON:
        return json.dumps(report_facts(report, report.causes), indent=2) + "\n"
    if view in (View.COMMENT, View.CHECK_SUMMARY) and overrides:
        report = replace(report, notes=(*report.notes, *_unused(overrides)))
    local = view in (View.TEXT, View.MARKDOWN)
    text = render_within(
        _TEMPLATES[view],
        template_values(report) | {"on_github": not local},
        levels(blocks=50, evidence=50) if local else levels(),
        _FILE_BUDGET_BYTES if local else BUDGET_BYTES,
        overrides or {},
    )
    if view in _ONE_LINE:
        # GitHub refuses a status whose description holds a character of four bytes.
        words = "".join(c if c <= "\uffff" else "\ufffd" for c in " ".join(text.split()))
        return one_line(words, _ONE_LINE[view])
    return f"{MARKER}\n{text}" if view is View.COMMENT else text


def _unused(overrides: Mapping[str, str]) -> list[str]:
    """A note on the files that replace nothing, which are most likely misspelt."""
    from passblame.templating import engine  # Jinja

    names = [name for name in sorted(overrides) if name.endswith(".j2")]
    stray = [name for name in names if engine.packaged(name) is None]
    stray = [name for name in stray if not any(name in text for text in overrides.values())]
    if not stray:
        return []
    return [render_template("report/unused-override.txt.j2", {"names": stray}).strip()]


def annotations(report: Report) -> tuple[Annotation, ...]:
    """One for each open finding whose line lies in the repository, weightiest first."""
    causes = [
        cause
        for cause in report.causes
        if cause.finding.is_open
        and (at := cause.finding.location)
        and 0 < at.line < 1 << 31
        and _in_repository(at.path)
    ]
    found = []
    for facts in report_facts(report, causes[:MAX_ANNOTATIONS], rows=0)["findings"]:
        facts |= states.of_finding(facts)
        text = render_template("report/annotation.txt.j2", {"finding": facts})
        title, _, message = text.partition("\n")
        path, line = facts["location"]["path"].removeprefix("./"), facts["location"]["line"]
        title = one_line(title, MAX_TITLE_CHARACTERS)
        level = "failure" if facts["fails"] else "warning"
        found.append(Annotation(path, line, level, title, message))
    return tuple(found)


def _in_repository(path: str) -> bool:
    parts = set(path.split("/"))
    return path == one_line(path) and not parts & {"", "..", "site-packages"}
