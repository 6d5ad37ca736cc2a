"""What a test's id says of the things that hold it, and of its shard."""

import hashlib
import re

PLACES = 1 << 32  # a shard of a pull request is a range of these


def number_of(test: str) -> int:
    """By its id alone, so that it stays as other tests come and go."""
    return int(hashlib.sha256(test.encode(errors="replace")).hexdigest(), 16)


def holders_of(test: str) -> list[str]:
    """The ids of its classes, its file and its folders, the nearest first."""
    file, mark, rest = test.partition("::")
    borders = re.finditer("::|/", file + mark + rest.partition("[")[0])
    return [test[: border.start()] for border in borders][::-1]


def parents_of(subtest: str) -> list[str]:
    """The ids that its own test may have, the longest first. A parameter can hold a dash too."""
    file, mark, rest = subtest.partition("::")
    name, bracket, inside = rest.partition("[")
    function = file + mark + name
    cases = [f"{function}[{inside[: dash.start()]}]" for dash in re.finditer("-", inside[:1000])]
    return [*cases[::-1], function] if bracket else []
