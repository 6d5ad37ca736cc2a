"""Finding ids. People store them in configs and commands, so these rules must not change.

An id has two digests. The first is of names, and outlasts edits. The second is of code with its
names taken out, and outlasts renames and moves. Either is enough to find its finding again.
"""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

from passblame_runner.records import Failure, Kind, Launch, Problem, Test

FINDING_ID = re.compile(r"([a-z]+(?:-[a-z]+)*?)-([0-9a-f]{8})(?:-([0-9a-f]{6}))?\b")

_VALUES = re.compile(
    r"""
      \b0x[0-9a-f]+ | \b(?=[a-f]*\d)[0-9a-f]{8,}\b  # addresses and hashes
    | (?<![\w.])/[^\s'":,)]+                        # absolute paths
    | [-+]?\b(?:\d+(?:\.\d*)*(?:e[-+]?\d+)?|nan\b|inf\b)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RUNS_OF_VALUES = re.compile(r"#(?:[\s,.\[\]()]*#)+")
_EXPLAINED_BY_PYTEST = re.compile(r"(^(AssertionError: )?| )assert .*")
_OF_THE_TESTS = re.compile(r"(^|/)(conf)?test|_test\.py$")
_NAMED = re.compile(r"`([^`]*)`")


class Ids(NamedTuple):
    id: str
    aliases: tuple[str, ...] = ()  # others that it answers to


@lru_cache(maxsize=4096)
def finding_id(kind: Kind, subject: str, detail: str | None) -> str:
    return f"{kind.value}-{_digest(kind.value, subject, detail or '')[:8]}"


def by_name(id: str) -> str:
    """The id less its second digest."""
    return max(digests(id), key=len)


def digests(id: str) -> set[str]:
    """Two ids are of one finding if they share any of these."""
    found = FINDING_ID.fullmatch(id)
    return {f"{found[1]}-{part}" for part in found.groups()[1:] if part} if found else {id}


def problem_ids(launch: Launch, problem: Problem) -> Ids:
    """The compiler's fault is known by kernel and pass, and the kernel's own by its statement."""
    kind, site, subject = problem.kind, problem.site, subject_of(launch, problem)
    body = launch.origin or launch.body
    if kind is not Kind.KERNEL_FAULT:
        culprit = problem.culprit and problem.culprit.name
        return Ids(finding_id(kind, subject, culprit) + code_digest(body, culprit))
    rough = finding_id(kind, launch.kernel, f"{problem.fault} {named_in(problem)}")
    if site is None:
        return Ids(rough)
    named = (problem.fault, site.argument, site.function, site.statement, site.repeat)
    by_code = code_digest(body, problem.fault, site.position, site.shape or site.statement)
    return Ids(finding_id(kind, subject, _digest(*named)) + by_code, (rough,))


def subject_of(launch: Launch, problem: Problem) -> str:
    """A generated kernel's name changes with what it fuses. The user's line does not."""
    placed = problem.kind is Kind.KERNEL_FAULT and problem.site and problem.site.statement
    return launch.generator if launch.generator and placed else launch.kernel


def named_in(problem: Problem) -> str:
    """The argument that its message speaks of, for records that have no site."""
    found = _NAMED.search(problem.message)
    return found[1] if found else ""


def failure_ids(test: Test) -> Ids:
    """One error at one statement of the library is one finding, in however many tests.

    An assertion or a test's own check says little about its cause, and folds within its function.
    """
    site, function, plain = test.site, function_of(test.id), _less_values(test.message)
    asserts = not plain or plain.startswith(("assert", "AssertionError", "Failed"))
    rough = finding_id(Kind.TEST_FAILURE, function if asserts else "", plain)
    if site is None:
        return Ids(rough)
    path, error = test.location.path if test.location else file_of(test.id), error_of(test)
    if asserts or not site.statement or _OF_THE_TESTS.search(path):
        own = not site.statement or site.function == name_of(test.id)
        where = function if own else f"{file_of(test.id)}::{site.function}"  # a fixture's
        named = finding_id(Kind.TEST_FAILURE, where, _digest(site.statement, site.repeat, error))
        by_code = code_digest(test.body if own else site.shape and site.function, site.shape, error)
    else:
        statement, shape = (each.rpartition(" > ")[2] for each in (site.statement, site.shape))
        named = finding_id(Kind.TEST_FAILURE, path, _digest(statement, error))
        by_code = code_digest(shape, error)
    return Ids(named + by_code, (rough,))


def error_of(failure: Test | Failure) -> str:
    """Its message less what changes with the inputs."""
    message = failure.message
    if failure.site and failure.site.statement:  # which says it better, and with no values
        message = _EXPLAINED_BY_PYTEST.sub("", message)
    return _less_values(message)


def file_of(test_id: str) -> str:
    return test_id.partition("::")[0]


def function_of(test_id: str) -> str:
    """The id less its parameters."""
    file, colons, rest = test_id.partition("::")
    return file + colons + rest.partition("[")[0]


def name_of(test_id: str) -> str:
    return function_of(test_id).rpartition("::")[2]


def _less_values(message: str) -> str:
    return _RUNS_OF_VALUES.sub("#", _VALUES.sub("#", message.strip()[:300]))[:120]


def code_digest(body: str | None, *parts: object) -> str:
    return f"-{_digest(body, *parts)[:6]}" if body else ""


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()
