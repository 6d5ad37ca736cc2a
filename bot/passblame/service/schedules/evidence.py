"""A finding's title and evidence, rendered while its results are at hand."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from passblame.report import Report
from passblame.report.layout import levels, template_values
from passblame.service.runs import verdicts
from passblame.service.schedules.cell_runs import ScheduledCellRun
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import Phase
from passblame.store.model import Run
from passblame.templating.rendering import render_template

BUDGET_BYTES = 35_000  # the rest of an issue's 65,536 is for its grid


@dataclass(frozen=True)
class Opening:
    title: str
    text: str
    culprit: str | None  # for a slow drift, which no one commit is to blame for


def opening(
    turn: SubjectTurn, run: Run, cell_runs: list[ScheduledCellRun], ids: set[str]
) -> Opening:
    """One cause, shown once, from the cell that has the best evidence."""
    cells, culprit, overrides = [], None, turn.overrides(run.config)
    for cell_run in cell_runs:
        if cell_run.comparison and (own := tuple(f for f in cell_run.findings if f.id in ids)):
            narrowed = replace(cell_run.comparison, findings=own)
            cells.append(verdicts.with_downloads(turn, cell_run.cell, narrowed)[0])
            if (retry := cell_run.cell.progress.plans.get(Phase.RETRY)) and retry.since:
                culprit = render_template("issues/drift.md.j2", vars(retry), overrides).strip()
    return Opening(*words(Report(tuple(cells)), overrides), culprit)


def words(report: Report, overrides: Mapping[str, str]) -> tuple[str, str]:
    """The title and the text, for the report's first open finding."""
    values = template_values(report)
    values |= {"finding": values["open"][0], "on_github": False, "cells": values["cells"][:1]}
    for level in levels():
        text = render_template("issues/evidence.md.j2", values | level, overrides)
        if len(text.encode()) <= BUDGET_BYTES:
            break
    title = render_template("issues/title.txt.j2", values, overrides)
    return " ".join(title.split()), text
