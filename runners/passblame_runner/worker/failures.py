"""Says where in the suite's own code an exception arose."""

import contextlib
import os
import traceback
from dataclasses import dataclass, replace
from types import CodeType

from passblame_runner import excerpts, sites
from passblame_runner.recording.settings import Settings
from passblame_runner.records import Location, Outcome, Site
from passblame_runner.worker.worker import Result, gap_in_stand_in

MAX_FRAMES = 12  # in one site
# Python 3.12 gives these no frame, and a site must be the same on every Python.
_INLINED = ("<listcomp>", "<setcomp>", "<dictcomp>")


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
        own = (_own(_frames(each), settings, file, test) for each in chain)
        statement = ""
        if frames := next(filter(None, own), None):
            place = ([each for each in frames if not _is_hidden(each)] or frames)[-1].place
            site = _joined(frames) if _is_assertion(error) else sites.site_at(frames[-1].place)
            statement = sites.site_at(place).statement
        elif error and (frames := _frames(error)):
            place = frames[-1].place
        causes = [headline(error.__cause__)] if error and error.__cause__ else []
        log = excerpts.ending_in(log, place, statement, *causes, message)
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
        if line and frame.f_code.co_name not in _INLINED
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


def _joined(frames: list[_Frame]) -> Site:
    """Two calls of one checking helper are two assertions."""
    kept = [*frames[:-1][: MAX_FRAMES - 1], frames[-1]]
    found = [sites.site_at(each.place) for each in kept]
    return replace(
        found[0],
        statement=" > ".join(each.statement for each in found),
        shape=" > ".join(each.shape for each in found),
    )
