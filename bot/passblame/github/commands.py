"""Slash commands in a comment. Pure functions; a new command is one entry in `COMMANDS`."""

import difflib
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from passblame.github.prose import prose_lines
from passblame.spec import TRACE_TOOLS

PREFIX = "/passblame"
MAX_COMMANDS = 10  # in one comment
MAX_COMMAND_LENGTH = 2000

_COMMAND_LINE = re.compile(rf"{PREFIX}(?:\s+(\S+)\s*(.*))?", re.IGNORECASE | re.DOTALL)
_FULL_SHA = re.compile(r"[0-9a-f]{40}")
_FILTER_FLAG = re.compile(r"(?:^|\s)-k(?:\s+|=|$)", re.IGNORECASE)
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")  # phones curl them


@dataclass(frozen=True)
class Run:
    cells: tuple[str, ...] = ()  # none means all
    filter: str | None = None  # pytest's `-k`
    profile: bool = False
    trace: bool = False  # which profiles too
    tool: str | None = None  # to trace with, if not the config's


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class Status:
    pass


@dataclass(frozen=True)
class Approve:
    sha: str  # all 40 digits, in lower case


@dataclass(frozen=True)
class Accept:
    finding: str
    reason: str


@dataclass(frozen=True)
class Bisect:
    finding: str | None = None


@dataclass(frozen=True)
class Help:
    pass


class Problem(StrEnum):
    UNKNOWN_COMMAND = "unknown-command"
    BAD_ARGUMENTS = "bad-arguments"
    NOT_A_FULL_SHA = "not-a-full-sha"
    TOO_LONG = "too-long"
    TOO_MANY = "too-many"


@dataclass(frozen=True)
class Mistake:
    """A line that was meant as a command. `typed` is the user's text: escape it."""

    problem: Problem
    typed: str
    choices: tuple[str, ...]  # usages: of every command, or of the one that was misused
    suggestion: str | None = None  # the command that an unknown one is closest to


Command = Run | Cancel | Status | Approve | Accept | Bisect | Help


class _Misused(Exception):
    def __init__(self, problem: Problem = Problem.BAD_ARGUMENTS) -> None:
        self.problem = problem


def _run(arguments: str) -> Run:
    names, *expression = _FILTER_FLAG.split(arguments, maxsplit=1)
    cells = tuple(dict.fromkeys(names.replace(",", " ").replace("`", " ").split()))
    if any(cell.startswith(("-", "\u2013", "\u2014")) for cell in cells):
        raise _Misused
    if not expression:
        return Run(cells)
    text = expression[0].translate(_STRAIGHT_QUOTES).strip().strip("`")
    if text.startswith(("'", '"')):
        try:
            (text,) = shlex.split(text)
        except ValueError as error:
            raise _Misused from error
    text = text.strip()
    # pytest would read these as another option or a file of arguments.
    if not text or text.startswith(("-", "@")) or not text.isprintable():
        raise _Misused
    return Run(cells, text)


def _profile(arguments: str) -> Command:
    return replace(_run(arguments), profile=True)


def _trace(arguments: str) -> Command:
    run = _run(arguments)
    tools = [word.lower() for word in run.cells[:1] if word.lower() in TRACE_TOOLS]
    return Run(run.cells[len(tools) :], run.filter, True, True, *tools)


def _bisect(arguments: str) -> Command:
    if len(arguments.split()) > 1:
        raise _Misused
    return Bisect(arguments.strip("`").lower() or None)


def _approve(arguments: str) -> Command:
    # A short SHA will not do: a commit with the same first digits is cheap to make.
    sha = arguments.strip("`").lower()
    if not _FULL_SHA.fullmatch(sha):
        raise _Misused(Problem.NOT_A_FULL_SHA)
    return Approve(sha)


def _accept(arguments: str) -> Command:
    words = arguments.split(maxsplit=1)
    if len(words) < 2 or not (finding := words[0].strip("`:,")):
        raise _Misused
    return Accept(finding.lower(), words[1])


def _plain(command: Command) -> Callable[[str], Command]:
    def parse(arguments: str) -> Command:
        if arguments:
            raise _Misused
        return command

    return parse


@dataclass(frozen=True)
class Syntax:
    usage: str
    parse: Callable[[str], Command]


COMMANDS = {
    "run": Syntax("run [CELL]... [-k EXPRESSION]", _run),
    "profile": Syntax("profile [CELL]... [-k EXPRESSION]", _profile),
    "trace": Syntax(f"trace [{'|'.join(TRACE_TOOLS)}] [CELL]... [-k EXPRESSION]", _trace),
    "bisect": Syntax("bisect [FINDING]", _bisect),
    "cancel": Syntax("cancel", _plain(Cancel())),
    "status": Syntax("status", _plain(Status())),
    "approve": Syntax("approve SHA", _approve),
    "accept": Syntax("accept FINDING REASON", _accept),
    "help": Syntax("help", _plain(Help())),
}
USAGES = tuple(syntax.usage for syntax in COMMANDS.values())


def closest(typed: str, choices: Iterable[str]) -> str | None:
    """The choice that was probably meant."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def parse_commands(body: str) -> list[Command | Mistake]:
    """Each line of prose that starts with `/passblame`, in order and without repeats."""
    if PREFIX not in body.lower():
        return []
    found: dict[Command | Mistake, None] = {}
    for line in prose_lines(body):
        if match := _COMMAND_LINE.fullmatch(line):
            found[_parse(match[1] or "help", match[2] or "")] = None
        if len(found) > MAX_COMMANDS:
            return [Mistake(Problem.TOO_MANY, PREFIX, USAGES)]
    return list(found)


def _parse(name: str, arguments: str) -> Command | Mistake:
    typed = f"{name} {arguments}".rstrip()
    if len(typed) > MAX_COMMAND_LENGTH:
        return Mistake(Problem.TOO_LONG, typed[:80], USAGES)
    syntax = COMMANDS.get(name.lower())
    if syntax is None:
        return Mistake(Problem.UNKNOWN_COMMAND, name, USAGES, closest(name, COMMANDS))
    try:
        return syntax.parse(arguments)
    except _Misused as misuse:
        return Mistake(misuse.problem, typed, (syntax.usage,))
