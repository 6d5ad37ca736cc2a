"""Runs the default branch after a push, so that pull requests find their baseline ready."""

from passblame.config import Config
from passblame.service.context import Turn
from passblame.service.runs import planning
from passblame.service.subject_turn import SubjectTurn
from passblame.store import inbox, jobs, rows
from passblame.store.model import RunState, SubjectKind, TaskKind


def follow_branch(outer: Turn, branch: str, config_file: bytes, config: Config) -> None:
    """One run at a time, and then the newest commit: a busy branch must not fill the queue."""
    commit = outer.repo.tip(branch)
    with outer.write() as db:
        turn = SubjectTurn.of(
            outer, inbox.subject(db, outer.repository.id, SubjectKind.BRANCH, branch)
        )
        turn.config_file = config_file
        if commit in (None, turn.subject.head_commit) or turn.runs(db, state=RunState.RUNNING):
            return
        assert commit is not None
        turn.update(db, head_commit=commit)
        state = RunState.RUNNING
        run = planning.add_run(
            db, turn, commit, branch, state=state, base_commit=commit, untrusted=False
        )
        for cell in config.matrix:
            planning.link_base(db, turn, run, config, cell)
        inbox.wake(db, turn.subject)
    turn.log("making baselines", run=run.id, commit=commit)


def reconcile(turn: SubjectTurn) -> None:
    with turn.write() as db:
        for run in turn.runs(db, state=RunState.RUNNING):
            if all(step.job.state.over for step in jobs.steps(db, run)):
                rows.runs.change(db, run, state=RunState.DONE, published=True)
                turn.wake(db, TaskKind.REPOSITORY, "")  # the branch may have moved meanwhile
