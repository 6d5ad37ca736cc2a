"""Says where in the suite's own code an exception arose."""

import contextlib
import os
import traceback
from dataclasses import dataclass, replace
from types import CodeType

from passblame_runner import excerpts, sites
from passblame_runner.artifacts import MESSAGE_CHARACTERS
from passblame_runner.recording.settings import Settings
from passblame_runner.records import Location, Outcome, Site
from passblame_runner.worker.worker import Result, gap_in_stand_in

_ERROR_CHARACTERS = 220  # of a message, which leaves room for the line or the ending


@dataclass(frozen=True)
class _Frame:
    place: Location
    code: CodeType | None = None


def failure(
    error: BaseException | None,
    message: str,
    log: str,
    settings: Settings,
    file: str,
    test: CodeType | None = None,
) -> Result:
    """`file` holds the test, and counts as the suite's own wherever it lies."""
    if gap := gap_in_stand_in(error):
        return Result(Outcome.NOT_JUDGED, f"needs a real GPU: {gap}")
    place, site = None, Site()
    with contextlib.suppress(Exception):  # the test's mocks are still in force
        chain = _chain(error)
        message = _telling(message, chain)
        own = (_own(_frames(each), settings, file, test) for each in chain)
        statement = ""
        if frames := next(filter(None, own), None):
            place = ([each for each in frames if not _is_hidden(each)] or frames)[-1].place
            site = sites.joined([each.place for each in frames])
            statement = sites.site_at(place).statement
        elif error and (frames := _frames(error)):
            place = frames[-1].place
        causes = [headline(error.__cause__)] if error and error.__cause__ else []
        log = excerpts.ending_in(log, place, statement, *causes, message)
        if not _is_assertion(error):  # an assertion's message ends in mere values
            message = _with_ending(message.replace(settings.root + os.sep, ""))
    return Result(Outcome.FAILED, message, log, place, error, site)


def headline(error: BaseException) -> str:
    """Its type and its text, without the lines that Python puts before a syntax error's."""
    lines = traceback.format_exception_only(error)
    return "".join(line for line in lines if not line.startswith(" ")).strip()


def plain_traceback(error: BaseException) -> str:
    parts = traceback.format_exception(error)
    ours = ("/passblame_runner/", "runpy")
    return "".join(
        part if part.startswith("  File ") else excerpts.folded(part)
        for part in parts
        if not (part.startswith("  File ") and any(x in part.partition("\n")[0] for x in ours))
    ).rstrip()


def _chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and not any(error is each for each in chain):
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _frames(error: BaseException) -> list[_Frame]:
    frames = [
        _Frame(Location(frame.f_code.co_filename, line), frame.f_code)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if line and frame.f_code.co_name not in sites.INLINED
    ]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append(_Frame(Location(error.filename, error.lineno)))
    return frames


def _own(
    frames: list[_Frame], settings: Settings, file: str, test: CodeType | None
) -> list[_Frame]:
    """From the test inwards: a conftest's hooks and the test's decorators lie around it."""
    start = next((at for at, each in enumerate(frames) if test and each.code is test), 0)
    return [
        replace(each, place=Location(os.path.join(settings.root, each.place.path), each.place.line))
        for each in frames[start:]
        if each.place.path == file or settings.owns(each.place.path)
        if not (each.code and each.code.co_name.startswith("pytest_") and each is not frames[-1])
    ]


def _is_hidden(frame: _Frame) -> bool:
    return frame.code is not None and "__tracebackhide__" in frame.code.co_varnames


def _is_assertion(error: BaseException | None) -> bool:
    # By name, since a script runs without pytest.
    return isinstance(error, AssertionError) or type(error).__name__ == "Failed"


def _telling(message: str, chain: list[BaseException]) -> str:
    """Triton's errors open with a dozen lines of the kernel, under numbers that shift."""
    echoing = [each for each in chain if _echoes_source(each)]
    if not echoing:
        return message
    outer, inner = echoing[0], echoing[-1]
    what = vars(inner)["error_message"] or (inner.__cause__ and headline(inner.__cause__))
    what = " ".join(str(what or type(inner).__name__).split())[:_ERROR_CHARACTERS]
    lines = " > ".join(filter(None, map(_offending_line, echoing)))
    brief = f"{what}, in `{lines}`" if lines else what
    if outer is chain[0]:
        return f"{type(outer).__name__}: {brief}"
    quoted = str(outer).strip()
    return message.replace(quoted, brief) if quoted in message else f"{message}: {brief}"


def _echoes_source(error: BaseException) -> bool:
    return vars(error).keys() >= {"src", "node", "error_message"}


def _offending_line(error: BaseException) -> str:
    source, number = vars(error)["src"] or "", getattr(vars(error)["node"], "lineno", 0)
    return "".join(source.split("\n")[number - 1 : number]).partition("  #")[0].strip()


def _with_ending(message: str) -> str:
    """A compiler's error often says what is wrong last, past where its record would be cut."""
    *opening, last = (" ".join(line.split()) for line in message.strip().split("\n"))
    text = " ".join(filter(None, opening))
    if len(text) <= _ERROR_CHARACTERS or len(text) + len(last) < MESSAGE_CHARACTERS:
        return message
    return f"{text[:_ERROR_CHARACTERS]} ... {last}"
