"""Picks the line that matters, and the kernel's source line, out of a dead compile's output."""

import re

from passblame_runner.records import Location

# In order of how much they say.
TELLING = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"Assertion [`'].*' failed\.?",
        r"LLVM ERROR: .*",
        r"^.*\n?UNREACHABLE executed",
        r"(?<=; )(?:error|fatal)\s*: .*",
        r"(?<=^ptxas )(?:error|fatal)\s*: .*",
        r"(?<=error: )(?!Failures have been detected).*",
    )
]
SOURCE_LINE = re.compile(r"^(\S.*\.py):(\d+):\d+: error: (?!Failures have been)", re.MULTILINE)
# MLIR prints the whole module, as a reproducer, after the error.
DUMPED_MODULE = re.compile(r"^(?:#\w+ = |module ).*?^#-\}\n", re.MULTILINE | re.DOTALL)


def headline(log: str, error: str) -> str:
    for pattern in TELLING:
        if found := pattern.search(log) or pattern.search(error):
            return " ".join(found[0].split())
    return error.splitlines()[0]


def without_module(log: str) -> str:
    return DUMPED_MODULE.sub("", log, count=1) if "#-}" in log else log


def source_line(log: str, ptx: str | None) -> Location | None:
    if found := SOURCE_LINE.search(log):
        return Location(found[1], int(found[2]))
    if ptx and (found := re.search(r"\.ptx, line (\d+);", log)):
        return _ptx_source_line(ptx, int(found[1]))
    return None


def _ptx_source_line(ptx: str, line: int) -> Location | None:
    files = dict(re.findall(r'^\s*\.file\s+(\d+)\s+"(.*?)"', ptx, re.MULTILINE))
    for text in reversed(ptx.splitlines()[:line]):
        if (found := re.match(r"\s*\.loc\s+(\d+)\s+([1-9]\d*)", text)) and found[1] in files:
            return Location(files[found[1]], int(found[2]))
    return None
