"""From a run's stored results to its verdict, and what that means for the comment."""

from collections.abc import Mapping
from dataclasses import replace

import sqlalchemy as sa

from passblame.compare import Comparison, Conclusion
from passblame.config import CONFIG_PATH, ConfigError
from passblame.report import CellResult, Report, Summary, View, annotations, render
from passblame.report.views import MAX_STATUS_CHARACTERS
from passblame.service import urls
from passblame.service.runs.cells import RunCell
from passblame.service.runs.stored_report import cell_result, report_of
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.service.urls import run_url
from passblame.store import inbox, jobs, rows
from passblame.store.model import Job, Role, Run, RunState, SubjectKind
from passblame.templating.escape import one_line
from passblame.templating.rendering import BUDGET_BYTES
from passblame_runner.records import ARTIFACTS_FOLDER


def acceptances(db: sa.Connection, turn: SubjectTurn) -> dict[str, str]:
    """Reasons by finding. What was accepted on a pull request holds for its merge groups."""
    here = {"repository_id": turn.repository.id, "kind": SubjectKind.PULL}
    numbers = turn.subject.details.get("pulls", [turn.proposal.pull.number])
    pulls = rows.subjects.all(db, rows.subjects.c.key.in_([str(n) for n in numbers]), **here)
    accepted = [each for pull in pulls for each in rows.acceptances.all(db, subject_id=pull.id)]
    return {each.finding: f"{each.reason} ({each.author})" for each in accepted}


def judge(
    turn: SubjectTurn, run: Run, cells: list[RunCell], accepted: Mapping[str, str]
) -> StoredVerdict:
    results, notes = [], []
    for cell in cells:
        result = cell_result(cell, accepted)
        if result.comparison:
            result, own = with_downloads(turn, cell, result.comparison)
            notes += own
        results.append(result)
    report = replace(
        report_of(run, cells, results),
        previous=None
        if run.filter or turn.subject.kind is SubjectKind.SCHEDULE
        else _previous(turn, run),
        notes=tuple(dict.fromkeys(notes)),
        url=run_url(turn.settings, turn.repository, run.id),
    )
    return _outcome(turn, run, report, accepted)


def of_breakdown(
    turn: SubjectTurn, run: Run, error: Exception, accepted: Mapping[str, str]
) -> StoredVerdict:
    why = turn.say("breakdown.txt", None, error=type(error).__name__, run=run.id)
    report = Report((CellResult(failure=why),), run.head_commit, run.base_commit, run.target)
    return _outcome(turn, run, report, accepted)


def _outcome(
    turn: SubjectTurn, run: Run, report: Report, accepted: Mapping[str, str]
) -> StoredVerdict:
    overrides = turn.overrides(run.config)
    outcome = StoredVerdict(
        verdict=report.verdict,
        needs_comment=report.needs_comment,
        comment=render(report, View.COMMENT, overrides),
        status=render(report, View.STATUS, overrides),
        check_title=render(report, View.CHECK_TITLE, overrides),
        check_summary=render(report, View.CHECK_SUMMARY, overrides),
        annotations=annotations(report),
        summary=report.summary().to_json(),
        findings=tuple(c.finding.id for c in report.causes if c.finding.status.is_open),
        accepted=dict(accepted),
    )
    if turn.subject.kind is not SubjectKind.SCHEDULE:
        return outcome
    # The terminal's views speak of no pull request.
    line = one_line(render(report, View.TEXT, overrides).partition("\n")[0], MAX_STATUS_CHARACTERS)
    whole = render(report, View.MARKDOWN, overrides)
    summary = whole if len(whole.encode()) <= BUDGET_BYTES else outcome.check_summary
    return replace(outcome, status=line, check_title=line, check_summary=summary)


def of_mistakes(turn: SubjectTurn, error: ConfigError) -> StoredVerdict:
    mistakes = [{"line": each.line, "message": each.message} for each in error.mistakes]
    values = {"path": CONFIG_PATH, "mistakes": mistakes}
    text, title = (turn.say(f"mistakes.{kind}", None, **values) for kind in ("md", "txt"))
    return StoredVerdict(Conclusion.INCONCLUSIVE, True, text, title, title, text)


def record(db: sa.Connection, turn: SubjectTurn, run: Run, outcome: StoredVerdict) -> None:
    """An edit notifies nobody, so a verdict that turns bad takes the next comment."""
    state = RunState.DONE if run.state is RunState.RUNNING else run.state
    rows.runs.change(db, run, state=state, outcome=outcome.stored(), published=False)
    if run.filter or turn.subject.kind is not SubjectKind.PULL:
        return
    if run.state is RunState.DONE:  # judged again, because something was accepted
        _wake_merge_groups(db, turn)
    number, alarmed = turn.subject.comment_number, turn.subject.alarmed
    regressed = outcome.verdict is Conclusion.REGRESSED
    if (regressed and not alarmed) or (outcome.needs_comment and not number):
        number += 1
    if outcome.verdict is not Conclusion.INCONCLUSIVE:
        alarmed = regressed
    turn.update(db, comment_number=number, alarmed=alarmed)


def _wake_merge_groups(db: sa.Connection, turn: SubjectTurn) -> None:
    here = {"repository_id": turn.repository.id, "kind": SubjectKind.MERGE_GROUP, "open": True}
    for group in rows.subjects.all(db, **here):
        if turn.number in group.details.get("pulls", ()):
            inbox.wake(db, group)


def _previous(turn: SubjectTurn, run: Run) -> Summary | None:
    c = rows.runs.c
    with turn.read() as db:
        earlier = (c.id < run.id, c.state == RunState.DONE, c.head_commit != run.head_commit)
        last = turn.latest(db, *earlier)
    summary = last and last.outcome and StoredVerdict.load(last.outcome).summary
    return Summary.from_json(summary) if summary else None


def with_downloads(
    turn: SubjectTurn, cell: RunCell, comparison: Comparison
) -> tuple[CellResult, list[str]]:
    """A cell's result with links to what its jobs left, and the notes that it adds to a report."""
    settings, config_file = turn.settings, cell.run.config
    pair = cell.step(Role.FOLLOW_UP)
    # What the other jobs failed to do shows in the comparison.
    again = (step for step in cell.later_steps if step.role not in (Role.FOLLOW_UP, Role.CONFIGS))
    errors = (step.job.error for step in again if step.job.error)
    notes = [turn.say("retry-failed.txt", config_file, error=error) for error in errors]
    reproducers = (each.problem.reproducer for each in comparison.findings if each.is_open)
    names: list[str | None] = [each.bundle for each in reproducers if each]
    bundles = {n: p for job in cell.jobs_of(Role.HEAD) for n, p in _paths(turn, job, names).items()}
    traces = {}
    if pair and (tracing := comparison.tracing):
        traces = _paths(turn, pair.job, [tracing.page, tracing.perfetto])
    downloads = {}
    if settings.public_url:
        downloads = {name: settings.public_url + path for name, path in (bundles | traces).items()}
    elif not cell.job.url:
        notes += [turn.say("bundle-kept.txt", config_file, path=path) for path in bundles.values()]
        notes += [turn.say("trace-kept.txt", config_file, path=path) for path in traces.values()]
    result = CellResult(cell.name, comparison, url=cell.job.url, downloads=downloads)
    return replace(result, follow_up_url=pair.job.url if pair else None), notes


def _paths(turn: SubjectTurn, job: Job, names: list[str | None]) -> dict[str, str]:
    with turn.read() as db:
        kept = jobs.file_names(db, job.id)
    return {
        name: urls.artifact_path(turn.settings, job.id, name)
        for name in names
        if name and f"{ARTIFACTS_FOLDER}/{name}" in kept
    }
