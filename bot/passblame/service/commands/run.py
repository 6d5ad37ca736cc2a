"""`/passblame run [CELL]... [-k EXPRESSION]`, and `profile` and `trace`, which take the same."""

import sqlalchemy as sa

from passblame.config import CONFIG_PATH, Config
from passblame.github.commands import Run, closest
from passblame.service.commands.reply import Reply
from passblame.service.runs import planning
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import Request, RunState

DEFAULT_TOOL = "proton"  # it comes with Triton


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Run) -> Reply | None:
    """Runs whatever the triggers say, but never a fork's commit that has not been approved."""
    config = turn.config
    if not turn.proposal.open:
        return Reply("closed.md")
    if not isinstance(config, Config):
        turn.update(db, rerun=True)  # which reports the mistakes, on an old pull request too
        return Reply("misconfigured.md", {"path": CONFIG_PATH})
    names = [cell.name for cell in config.matrix]
    spelled = {name.lower(): name for name in names}
    for typed in command.cells:
        if typed.lower() not in spelled:
            values = {"typed": typed, "choices": names, "suggestion": closest(typed, names)}
            return Reply("no-such-cell.md", values)
    if turn.needs_approval:
        return Reply("needs-approval.md", {"head": turn.proposal.head})
    asked = {typed if typed in names else spelled[typed.lower()] for typed in command.cells}
    cells = tuple(name for name in names if name in asked) if len(asked) < len(names) else ()
    trace = (command.tool or config.trace or DEFAULT_TOOL) if command.trace else None
    only = planning.Filter(cells, command.filter, command.profile, trace)
    if any(planning.Filter.of(run) == only for run in turn.runs(db, state=RunState.RUNNING)):
        return Reply("already-running.md", {"head": turn.proposal.head})
    planning.begin(db, turn, request.created_at, only)
    return None
