"""Cuts logs so that they end in the exception and its line, since reports show only their end."""

import os
import re
from dataclasses import dataclass

from passblame_runner.records import Location

LAST_LINES = 14  # the shortest excerpt in a report shows these
LINE_CHARACTERS = 240
# Of an exception's text. A diff says most at its start, and a compiler's error at its end.
_OPENING_LINES, _CLOSING_LINES = 6, 3
_TRACEBACK = r"Traceback \(most recent call last\):\n(?:[ \t].*\n)*"
_NOISE = re.compile(
    rf"^(?:Exception ignored|Error in atexit).*\n(?:{_TRACEBACK})?.*\n?"
    r"|^(?:Extension modules:|nanobind: |sys:1: |<sys>:0: ).*\n?(?: - .*\n?)*",
    re.MULTILINE,
)
# How pytest, and then Python, say why they gave up. The first kind that is found counts.
_COMPLAINTS = (
    r"^INTERNALERROR> +(?:E +)?(?P<why>[\w.]*(?:Error|Exception|Exit)\b.*)\n",
    r"^!+ (?P<why>.+?) !+\n",
    r"^ERROR: usage: .*\n(?:.*\n)*?.*?: (?P<why>error: .*)\n",
    r"^\w+ while loading conftest .*\n(?:(?:.*\n)*?E +(?P<why>[\w.]+(?::.*)?)\n(?:E\b.*\n)*)+",
    r"^(?P<why>ERROR: .*)\n",
    rf"^{_TRACEBACK}(?P<why>.+)\n",
    r"^(?P<why>.*(?:[Ee]rror|No module).*)\n",
)
_FATAL = re.compile(r"Fatal Python error: .*")
_CURRENT_THREAD = re.compile(r"^(?:Current thread|Stack) .*\n((?:  .*\n?)*)", re.MULTILINE)
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')
_HARNESS = re.compile(r"/(_pytest|pytest|pluggy|xdist|execnet|passblame_runner)/|runpy|^<string>")


@dataclass(frozen=True)
class Dump:
    """What faulthandler printed as a process died."""

    before: str  # the output that led up to it
    headline: str
    frames: tuple[tuple[Location, str], ...]  # with their functions, the innermost last

    def __str__(self) -> str:
        frames = [f"{at.path}:{at.line}: in {function}" for at, function in self.frames]
        return "\n".join([*self.before.splitlines()[-LAST_LINES:], *frames, self.headline])


def dumps(output: str) -> list[Dump]:
    found, parts = [], _FATAL.split(output)
    for number, headline in enumerate(_FATAL.findall(output)):
        thread = _CURRENT_THREAD.search(parts[number + 1])
        frames = tuple(
            (Location(path, int(line)), function)
            for path, line, function in reversed(_FRAME.findall(thread[1] if thread else ""))
            if not _HARNESS.search(path)
        )
        found.append(Dump("" if number else without_noise(parts[0]), headline, frames))
    return found


def without_noise(output: str) -> str:
    """Less what an interpreter prints as it shuts down."""
    return _NOISE.sub("", output).strip()


def last_words(output: str) -> str:
    """Of a process that ended early, for whatever reason."""
    return str(found[-1]) if (found := dumps(output)) else without_noise(output)


def complaint(output: str) -> tuple[str, str]:
    """Why pytest gave up, and its output up to there."""
    text = without_noise(output) + "\n"
    for pattern in _COMPLAINTS:
        if found := list(re.finditer(pattern, text, re.MULTILINE)):
            return found[-1]["why"], shortened(text[: found[-1].end()].rstrip())
    return text.splitlines()[-1] or "it printed nothing", text.rstrip()


def folded(exception: str, margin: str = "") -> str:
    lines = exception.splitlines()
    if (more := len(lines) - _OPENING_LINES - _CLOSING_LINES) > 1:
        lines[_OPENING_LINES:-_CLOSING_LINES] = [f"{margin}[{more} more lines]"]
    return "".join(f"{_clipped(line)}\n" for line in lines)


def shortened(traceback: str) -> str:
    """One of pytest's, with each exception's text folded."""
    return re.sub(r"(?m)(?:^E(?: .*)?$\n?)+", lambda e: folded(e[0], "E   "), traceback).rstrip()


def ending_in(log: str, place: Location | None, statement: str, *exceptions: str) -> str:
    """The log, closed by a summary if its last lines lack the place or one of the exceptions."""
    last = "\n".join(log.splitlines()[-LAST_LINES:])
    firsts = [_clipped(each.strip().partition("\n")[0]) for each in exceptions]
    name = re.escape(os.path.basename(place.path)) if place else ""
    placed = not place or re.search(rf'{name}(:|", line ){place.line}\b', last)
    if placed and all(first[: LINE_CHARACTERS // 4] in last for first in firsts):
        return log
    where = [f"{place.path}:{place.line}:", f"    {_clipped(statement)}"] if place else []
    return "\n".join([log, "", *filter(str.strip, where), *(f"E   {each}" for each in firsts)])


def _clipped(line: str) -> str:
    return line if len(line) <= LINE_CHARACTERS else line[:LINE_CHARACTERS] + "..."
