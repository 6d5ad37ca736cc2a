"""Finding ids. People store them in configs and commands, so these rules must never change."""

import hashlib
import re
from functools import lru_cache

from passblame_runner.records import Kind, Test

FINDING_ID = re.compile(r"[a-z]+(?:-[a-z]+)*-[0-9a-f]{8}")

_VALUES = re.compile(
    r"""
      \b0x[0-9a-f]+ | \b(?=[a-f]*\d)[0-9a-f]{8,}\b  # addresses and hashes
    | (?<![\w.])/[^\s'":,)]+                        # absolute paths
    | [-+]?\b(?:\d+(?:\.\d*)*(?:e[-+]?\d+)?|nan\b|inf\b)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RUNS_OF_VALUES = re.compile(r"#(?:[\s,.\[\]()]*#)+")


@lru_cache(maxsize=4096)
def finding_id(kind: Kind, kernel: str, culprit: str | None) -> str:
    """From the kind, the kernel's qualified name and the pass: no line, value or version."""
    text = "\0".join((kind.value, kernel, culprit or ""))
    return f"{kind.value}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def failure_id(test: Test) -> str:
    """From the error less its values, so that one error in many tests is one finding.

    A failed assertion says little about its cause ("Tensor-likes are not close!"), so it folds
    within its file only. Otherwise accepting one would accept every later one in the suite.
    """
    error = _RUNS_OF_VALUES.sub("#", _VALUES.sub("#", test.message.strip()[:300]))[:120]
    generic = not error or error.startswith(("assert", "AssertionError", "Failed"))
    return finding_id(Kind.TEST_FAILURE, file_of(test.id) if generic else "", error)


def file_of(test_id: str) -> str:
    return test_id.partition("::")[0]
