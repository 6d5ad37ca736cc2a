"""Moves runs on as their jobs end: validate each side, compare, follow up, give the verdict."""

import dataclasses
import logging
import re
from collections.abc import Mapping

import sqlalchemy as sa

from passblame.config import MatrixCell
from passblame.github.errors import GitHubError, Refused, TooLarge
from passblame.jobs.case import Case
from passblame.jobs.repo_config import run_config
from passblame.jobs.retry import Retry, plan_retry
from passblame.jobs.runs import planning, verdicts
from passblame.jobs.runs.cells import RunCell, cells_of
from passblame.jobs.runs.outcome import Outcome
from passblame.jobs.spec import JobSpec, SpecError, from_json, to_json
from passblame.store import jobs, rows
from passblame.store.model import Phase, Role, Run, RunState
from passblame.store.tasks import LeaseLost

_PACKAGE = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")


def advance(case: Case) -> None:
    with case.look.read() as db:
        accepted = verdicts.acceptances(db, case)
        runs = case.runs(db, state=RunState.RUNNING)
        last = case.latest(db, rows.runs.c.outcome.is_not(None))
        if last and last.state is RunState.DONE and last.outcome:
            outdated = Outcome.load(last.outcome).accepted != accepted
            runs = [last, *runs] if outdated else runs
        work = [(run, cells_of(db, case.look, run)) for run in runs]
    for run, cells in work:
        if all(cell.over for cell in cells):
            _conclude(case, run, cells, accepted)


def _conclude(case: Case, run: Run, cells: list[RunCell], accepted: Mapping[str, str]) -> None:
    running = run.state is RunState.RUNNING
    try:
        if running and run.phase is Phase.VALIDATE and _follow_up(case, run, cells, accepted):
            return
        outcome = verdicts.judge(case, run, cells, accepted)
    except (GitHubError, LeaseLost, sa.exc.SQLAlchemyError):
        raise
    except Exception as error:  # the same results would fail again, and the check would hang
        case.look.log("could not judge the results", logging.ERROR, run=run.id)
        outcome = verdicts.of_breakdown(case, run, error, accepted)
    with case.look.write() as db:
        verdicts.record(db, case, run, outcome)
        planning.release_jobs(db, case, run)
    case.look.log("verdict", run=run.id, verdict=outcome.verdict.value)
    if running:
        case.look.service.metrics.runs.labels(outcome.verdict.value).inc()


def _follow_up(case: Case, run: Run, cells: list[RunCell], accepted: Mapping[str, str]) -> bool:
    """Starts the jobs that must run before anything is blamed, and says whether there are any."""
    matrix = {cell.name: cell for cell in run_config(run.config).matrix}
    planned = {
        cell.name: retry
        for cell in cells
        if not cell.failed and (retry := _plan(case, cell, matrix[cell.name], accepted))
    }
    if not planned:
        return False
    with case.look.write() as db:
        rows.runs.change(db, run, phase=Phase.FOLLOW_UP)
        for name, retry in planned.items():
            both = planning.spec_of(case, run, matrix[name], run.base_commit, run.head_commit)
            job = planning.add_job(db, case, run, _retry_spec(retry, both), run.untrusted)
            jobs.link(db, run, jobs.Step(name, Role.RETRY, job, dataclasses.asdict(retry)))
            case.look.log("running tests again", run=run.id, cell=name, tests=len(retry.tests))
    return True


def _retry_spec(retry: Retry, both: JobSpec) -> JobSpec:
    """The ids come from the code under test. If a spec cannot hold them, every test runs again."""
    spec = retry.job(both, both.id)
    try:
        return from_json(to_json(spec))
    except SpecError:
        return dataclasses.replace(spec, only_tests=())


def _plan(
    case: Case, cell: RunCell, setup: MatrixCell, accepted: Mapping[str, str]
) -> Retry | None:
    comparison = cell.compare(accepted)
    retry = plan_retry(comparison, same_job=False)
    if retry and retry.drift and (path := setup.recipe.requirements):
        return plan_retry(comparison, same_job=False, explained=_moved_pins(case, cell.run, path))
    return retry


def _moved_pins(case: Case, run: Run, path: str) -> set[str]:
    """The packages on the lines that differ. One that is missed only costs a second look."""
    try:
        files = [case.look.repo.file(path, at) or b"" for at in (run.base_commit, run.head_commit)]
    except (Refused, TooLarge):
        return set()
    before, after = (set(file.decode("utf-8-sig", "replace").splitlines()) for file in files)
    return {named[1] for line in before ^ after if (named := _PACKAGE.match(line))}
