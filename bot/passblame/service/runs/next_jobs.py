"""The jobs that run before anything is blamed: the affected tests again, then both side by side."""

import dataclasses
import re
import secrets
from collections.abc import Mapping

from passblame.compare import Basis, Comparison
from passblame.github.errors import Refused, TooLarge
from passblame.history.rounds import ROUNDS
from passblame.phases.follow_up import plan_follow_up
from passblame.phases.retry import Retry, plan_retry
from passblame.service.runs import planning
from passblame.service.runs.cells import RunCell
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import JobSpec, SpecError, from_json, to_json
from passblame.store import jobs, rows
from passblame.store.model import Phase, Role, Run

_PACKAGE = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")
_Planned = tuple[JobSpec, dict[str, object] | None]


def start(turn: SubjectTurn, run: Run, cells: list[RunCell], accepted: Mapping[str, str]) -> bool:
    """Starts the next phase that has something to do, and says whether there is one."""
    phases, cells = list(Phase), [cell for cell in cells if not cell.failed]
    for phase, role, plan in (
        (Phase.RETRY, Role.RETRY, _retry),
        (Phase.FOLLOW_UP, Role.FOLLOW_UP, _pair),
    ):
        if phases.index(phase) <= phases.index(run.phase):
            continue
        planned = [(cell, it) for cell in cells if (it := plan(turn, cell, cell.compare(accepted)))]
        if not planned:
            continue
        with turn.write() as db:
            rows.runs.change(db, run, phase=phase)
            for cell, (spec, why) in planned:
                job = planning.add_job(db, turn, run, _sound(spec), run.untrusted)
                jobs.link(db, run, jobs.Step(cell.name, role, job, why))
                turn.log(f"{role} job", run=run.id, cell=cell.name, tests=len(spec.only_tests))
        return True
    return False


def _sound(spec: JobSpec) -> JobSpec:
    """The ids come from the code under test. If a spec cannot hold them, every test runs again."""
    try:
        return from_json(to_json(spec))
    except SpecError:
        return dataclasses.replace(spec, only_tests=())


def _pair(turn: SubjectTurn, cell: RunCell, comparison: Comparison) -> _Planned | None:
    plan, id = plan_follow_up(comparison), secrets.token_hex(8)
    return (plan.job(cell.both_sides(id), id), None) if plan else None


def _retry(turn: SubjectTurn, cell: RunCell, comparison: Comparison) -> _Planned | None:
    if cell.base is None:
        return None
    retry = plan_retry(comparison, same_job=cell.scheduled)
    if retry is None:
        return _across_the_drift(cell, comparison)
    setup = next(each for each in cell.config.matrix if each.name == cell.name)
    if cell.scheduled:
        # What a new driver breaks is a night's news, though the last night's commit breaks too.
        # So base runs again only beside a suspect number.
        retry = dataclasses.replace(retry, on_base=retry.rounds > 1)
    elif retry.drift and (path := setup.recipe.requirements):
        retry = plan_retry(comparison, same_job=False, explained=_moved_pins(turn, cell.run, path))
    id = secrets.token_hex(8)
    return (retry.job(cell.both_sides(id), id), dataclasses.asdict(retry)) if retry else None


def _across_the_drift(cell: RunCell, comparison: Comparison) -> _Planned | None:
    """A slow loss does not show beside the last run, so head runs beside one from before it."""
    drifted = [f for f in comparison.findings if f.is_open and f.basis is Basis.DRIFTED]
    shifts = [shift for finding in drifted for shift in finding.rows]
    if not shifts or not (before := cell.side_before(max(shift.runs for shift in shifts))):
        return None
    retry = Retry(tuple(sorted({shift.series.name for shift in shifts})), True, rounds=ROUNDS)
    both = cell.both_sides(secrets.token_hex(8))
    spec = retry.job(dataclasses.replace(both, sides=(before, both.sides[-1])), both.id)
    return spec, dataclasses.asdict(retry) | {"since": before.commit}


def _moved_pins(turn: SubjectTurn, run: Run, path: str) -> set[str]:
    """The packages on the lines that differ. One that is missed only costs a retry."""
    try:
        files = [turn.repo.file(path, at) or b"" for at in (run.base_commit, run.head_commit)]
    except (Refused, TooLarge):
        return set()
    before, after = (set(file.decode("utf-8-sig", "replace").splitlines()) for file in files)
    return {named[1] for line in before ^ after if (named := _PACKAGE.match(line))}
