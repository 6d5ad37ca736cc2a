"""Runs the default branch after a push, so that pull requests find their baseline ready."""

from passblame.config import Config
from passblame.service.context import Look
from passblame.service.runs import planning
from passblame.service.subject_turn import Case
from passblame.store import inbox, jobs, rows
from passblame.store.model import Role, RunState, SubjectKind, TaskKind


def follow_branch(look: Look, branch: str, config_file: bytes, config: Config) -> None:
    """One run at a time, and then the newest commit: a busy branch must not fill the queue."""
    commit = look.repo.tip(branch)
    with look.write() as db:
        case = Case(look, inbox.subject(db, look.repository.id, SubjectKind.BRANCH, branch))
        case.config_file = config_file
        if commit in (None, case.subject.head_commit) or case.runs(db, state=RunState.RUNNING):
            return
        assert commit is not None
        case.update(db, head_commit=commit)
        state = RunState.RUNNING
        run = planning.add_run(
            db, case, commit, branch, state=state, base_commit=commit, untrusted=False
        )
        for cell in config.matrix:
            job = planning.base_job(db, case, run, config, cell)
            jobs.link(db, run, jobs.Step(cell.name, Role.BASE, job))
        inbox.wake(db, case.subject)
    look.log("making baselines", run=run.id, commit=commit)


def reconcile(case: Case) -> None:
    with case.look.write() as db:
        for run in case.runs(db, state=RunState.RUNNING):
            if all(step.job.state.over for step in jobs.steps(db, run)):
                rows.runs.change(db, run, state=RunState.DONE, published=True)
                case.look.wake(db, TaskKind.REPOSITORY, "")  # the branch may have moved meanwhile
