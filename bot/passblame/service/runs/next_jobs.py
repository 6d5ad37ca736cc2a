"""Asks the phase driver for each cell's next job, and stores it."""

import dataclasses
import re
import secrets
from collections.abc import Mapping
from functools import partial

from passblame.github.errors import Refused, TooLarge
from passblame.phases import Planned, StoredBase, next_job
from passblame.service.runs import planning
from passblame.service.runs.cells import RunCell
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import Phase
from passblame.store import jobs, rows
from passblame.store.model import Role, Run

_PINNED = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(\[[^]]*\])?\s*(==|@)[^*]*$")


def start(turn: SubjectTurn, run: Run, cells: list[RunCell], accepted: Mapping[str, str]) -> bool:
    """Whether any cell has a further job."""
    planned = {cell.name: it for cell in cells if (it := _next_job(turn, cell, accepted))}
    if not planned:
        return False
    with turn.write() as db:
        phase = min((each.phase for each in planned.values()), key=list(Phase).index)
        rows.runs.change(db, run, phase=phase)
        for name, each in planned.items():
            spec = dataclasses.replace(each.spec, id=secrets.token_hex(8))
            job = planning.add_job(db, turn, run, spec, run.untrusted)
            role = Role(each.phase.value)
            plan = dataclasses.asdict(each.retry) if each.retry else None
            jobs.link(db, run, jobs.Step(name, role, job, plan))
            turn.log(f"{role} job", run=run.id, cell=name, tests=len(spec.only_tests))
    return True


def _next_job(turn: SubjectTurn, cell: RunCell, accepted: Mapping[str, str]) -> Planned | None:
    if cell.failed:
        return None
    stored = StoredBase(partial(_moved_pins, turn, cell), cell.side_before)
    so_far, rules = cell.compare(accepted), cell.rules(accepted)
    return next_job(cell.progress, so_far, rules, cell.both_sides(), stored)


def _moved_pins(turn: SubjectTurn, cell: RunCell) -> set[str]:
    """What base does not pin may have moved under it. One that is missed only costs a job."""
    run, setup = cell.run, next(each for each in cell.config.matrix if each.name == cell.name)
    if not (path := setup.recipe.requirements):
        return set()
    try:
        files = [turn.repo.file(path, at) or b"" for at in (run.base_commit, run.head_commit)]
    except (Refused, TooLarge):
        return set()
    before, after = (set(file.decode("utf-8-sig", "replace").splitlines()) for file in files)
    return {named[1] for line in before - after if (named := _PINNED.match(line))}
