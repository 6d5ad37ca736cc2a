"""Whether two failures of a test are the same one."""

import math
import re

from passblame.compare.identity import error_of
from passblame_runner.records import Failure, Test

WORSE = 10  # times; a miss varies by less from one input to the next

_NUMBER = r"(nan|inf|\d+\.?\d*(?:e[-+]?\d+)?)"
# How torch, NumPy and a plain bound say by how much a test missed, each with its least scale.
_SIZES = (
    (re.compile(rf"absolute difference[a-z ]*: {_NUMBER}"), 0),
    (re.compile(rf"mismatched elements: {_NUMBER}", re.IGNORECASE), 10),
    (re.compile(rf"assert (?:\w[\w.]*\()?{_NUMBER}[^<>=]*(?:=[^<>=)]*\))?\)? <"), 0),
)
_PLACES = re.compile(r"0x[0-9a-f]+|(?<![\w.])/[^\s'\"]+")
_VALUE = re.compile(rf"'[^']*'|(?<![\w.])-?{_NUMBER}\b")


def same(a: Test | Failure, b: Test | Failure) -> bool:
    """The same error at the same statement, which may have been renamed or its inputs changed."""
    if not (a.site and b.site):
        return error_of(Failure(a.message, None, 1)) == error_of(Failure(b.message, None, 1))
    return at_one_statement(a, b) and error_of(a) == error_of(b)


def at_one_statement(a: Test | Failure, b: Test | Failure) -> bool:
    if not (a.site and b.site) or _type(a) != _type(b):
        return False
    by_text = (a.site.statement, a.site.repeat) == (b.site.statement, b.site.repeat)
    return by_text or (bool(a.site.shape) and a.site.shape == b.site.shape)


def reworded(a: Test, b: Test) -> bool:
    """The test was edited, and still fails on the very same values."""
    return a.body != b.body and _type(a) == _type(b) and len(values(a)) > 1 and identical(a, b)


def values(failure: Test) -> tuple[str, ...]:
    return tuple(each[0] for each in _VALUE.finditer(_PLACES.sub("", failure.message)))


def identical(a: Test, b: Test) -> bool:
    """To the last digit. Where a message is cut depends on the names in it."""
    ours, theirs = values(a), values(b)
    cut = a.message.endswith("...") or b.message.endswith("...")
    shared = max(0, min(len(ours), len(theirs)) - 1) if cut else None
    return ours[:shared] == theirs[:shared]


def far_worse(head: Test, base: Test) -> bool | None:
    """A tolerance that base just misses does not cover wrong maths. None if they do not say."""
    worse = None
    for pattern, least in _SIZES:
        if (after := pattern.search(head.message)) and (before := pattern.search(base.message)):
            now, was = float(after[1]), float(before[1])
            worse = worse or (math.isfinite(was) and not now <= WORSE * max(was, least))
    return worse


def _type(failure: Test | Failure) -> str:
    word = re.split(r"[:\s]", failure.message, maxsplit=1)[0]
    return "AssertionError" if word == "assert" else word
