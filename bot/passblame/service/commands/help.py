"""`/passblame help`, and the answer to a line that is not quite a command."""

import sqlalchemy as sa

from passblame.config import Config
from passblame.github.commands import Help, Mistake
from passblame.service.commands.reply import Reply
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import Request


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Help) -> Reply:
    matrix = turn.config.matrix if isinstance(turn.config, Config) else ()
    return Reply("help.md", {"cells": [cell.name for cell in matrix]})


def correct(db: sa.Connection, turn: SubjectTurn, request: Request, mistake: Mistake) -> Reply:
    return Reply("mistake.md", {**vars(mistake), "head": turn.proposal.head})
