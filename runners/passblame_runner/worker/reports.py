"""Reads pytest's items and reports: a test's code, and the ways in which it ended."""

import contextlib
import inspect
import re
from dataclasses import replace
from functools import cache
from types import CodeType
from typing import Any

import pytest

from passblame_runner import excerpts, sites
from passblame_runner.recording.settings import Settings
from passblame_runner.records import Location, Outcome, Site
from passblame_runner.worker.failures import failure, headline, plain_traceback
from passblame_runner.worker.worker import Result

MAX_FAILURES = 50  # recorded for one test
SUBTEST_CHARACTERS = 100  # of its name
# A compiler may rebuild a traceback from its text, where pytest cannot hide our hooks' frames.
OWN_FRAME = re.compile(r"^\S*/passblame_runner/\S+:\d+: in watched\n(?: .*\n)*", re.MULTILINE)
_WORST_FIRST = (Outcome.FAILED, Outcome.NOT_JUDGED, Outcome.SKIPPED)


def body_of(item: pytest.Item) -> str | None:
    code = _code_of(item)
    return code and _body_at(Location(code.co_filename, code.co_firstlineno))


def results_of(
    report: Any, error: BaseException | None, node: Any, settings: Settings
) -> list[Result]:
    """Of a report that did not pass, on an item or a collector."""
    if report.skipped:
        return [Result(Outcome.SKIPPED, _why_skipped(report))]
    about = settings, str(node.path), _code_of(node)
    if report.when == "teardown" and error and (errors := _members(error)) != [error]:
        return [failure(each, headline(each), plain_traceback(each), *about) for each in errors]
    log = excerpts.shortened(OWN_FRAME.sub("", report.longreprtext))
    if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
        error = error.__cause__
    if crash := getattr(report.longrepr, "reprcrash", None):
        message = crash.message
    elif isinstance(error, pytest.FixtureLookupError):
        message = report.longrepr.errorstring.partition("\n")[0]
    else:
        message = headline(error) if error else log
    return [failure(error, message, log, *about)]


def name_of_subtest(context: Any) -> str:
    parts = [context.msg, *(f"{name}={value}" for name, value in context.kwargs.items())]
    return re.sub(r" at 0x[\da-f]+", "", ", ".join(str(part) for part in parts if part))


def in_subtest(result: Result, context: Any) -> Result:
    """Subtests share their statements, and one that fails on base must not cover the others."""
    name = name_of_subtest(context)[:SUBTEST_CHARACTERS]
    if not name:
        return result
    site = result.site and replace(
        result.site,
        statement=f"{result.site.statement} [{name}]",
        shape=f"{result.site.shape} [{name}]",
    )
    return replace(result, message=f"[{name}] {result.message}", site=site)


def combined(results: list[Result]) -> Result:
    """The worst of what set-up, the test, its subtests and teardown gave, holding the rest."""
    distinct: dict[object, Result] = {}
    for each in sorted(results, key=lambda each: _WORST_FIRST.index(each.outcome)):
        failed = each.outcome is Outcome.FAILED
        distinct.setdefault((each.site, each.message) if failed else each.outcome, each)
    first, *further = list(distinct.values()) or [Result(Outcome.PASSED)]
    if (more := sum(x.outcome is Outcome.FAILED for x in further[MAX_FAILURES - 1 :])) > 0:
        rest = f"and {more} more failures"
        further[MAX_FAILURES - 1 :] = [Result(Outcome.FAILED, rest, site=Site("", rest, 0, rest))]
    return replace(first, further=tuple(further))


def _why_skipped(report: Any) -> str:
    if (reason := getattr(report, "wasxfail", None)) is not None:
        return f"expected to fail: {reason.removeprefix('reason: ')}".removesuffix(": ")
    why = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return str(why).removeprefix("Skipped: ")


def _members(error: BaseException) -> list[BaseException]:
    """pytest makes one group of the errors of several fixtures."""
    if not type(error).__name__.endswith("ExceptionGroup"):
        return [error]
    return [each for member in getattr(error, "exceptions", ()) for each in _members(member)]


def _code_of(node: Any) -> CodeType | None:
    with contextlib.suppress(Exception):  # a plugin's items need not be functions
        function = inspect.unwrap(node.function)
        return _named(function, node.originalname) or function.__code__
    return None


def _named(function: Any, name: str, depth: int = 4) -> CodeType | None:
    """A decorator that does not say what it wraps still holds it."""
    code: CodeType = function.__code__
    if code.co_name == name:
        return code
    held = inspect.getclosurevars(function).nonlocals.values() if depth else ()
    inner = (_named(each, name, depth - 1) for each in held if inspect.isfunction(each))
    return next(filter(None, inner), None)


@cache
def _body_at(definition: Location) -> str | None:
    return sites.body_at(definition, keep_globals=True)
