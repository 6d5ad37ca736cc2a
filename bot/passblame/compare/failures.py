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
_ADDRESS = re.compile(r"0x[0-9a-f]+|(?<![\w.])/\S+| \+ +where .*")


def same(a: Test | Failure, b: Test | Failure) -> bool:
    """The same error at the same statement, which may have been renamed or its inputs changed."""
    if not (a.site and b.site):
        return error_of(Failure(a.message, None, 1)) == error_of(Failure(b.message, None, 1))
    by_text = (a.site.statement, a.site.repeat) == (b.site.statement, b.site.repeat)
    by_shape = bool(a.site.shape) and a.site.shape == b.site.shape
    return (by_text or by_shape) and error_of(a) == error_of(b)


def identical(a: Test, b: Test) -> bool:
    """To the last digit, so that it was given the same values."""
    return _ADDRESS.sub("", a.message) == _ADDRESS.sub("", b.message)


def far_worse(head: Test, base: Test) -> bool:
    """A tolerance that base just misses does not cover wrong maths."""
    for pattern, least in _SIZES:
        if (after := pattern.search(head.message)) and (before := pattern.search(base.message)):
            now, was = float(after[1]), float(before[1])
            if math.isfinite(was) and not now <= WORSE * max(was, least):
                return True
    return False
