"""What a pass changed, for people to read."""

import difflib
import json
import re
from collections.abc import Iterable

from passblame_runner.artifacts import head

# Three levels of parentheses cover a named location inside a call site's.
LOCATION = re.compile(r' loc\((?:"[^"]*"|[^()"]|\((?:"[^"]*"|[^()"]|\([^()]*\))*\))*\)')
# One new op renumbers every value after it, and one new layout every alias.
NUMBERING = re.compile(r"(?<=%)\d+|(?<=\w)_\d+\b|(?<=#blocked)\d+|(?<=%arg)\d+")
CONTEXT_LINES = 2
STEP_CHARACTERS = 40_000


def without_locations(module: str) -> str:
    lines = (line for line in module.splitlines() if line and not line.startswith("#loc"))
    return "".join(LOCATION.sub("", line) + "\n" for line in lines)


def ir_diff(before: str, after: str) -> str:
    old, new = without_locations(before).splitlines(), without_locations(after).splitlines()
    loosely = [[NUMBERING.sub("", line.strip()) for line in lines] for lines in (old, new)]
    if loosely[0] == loosely[1]:
        loosely = [old, new]
    out = []
    for group in difflib.SequenceMatcher(None, loosely[0], loosely[1]).get_grouped_opcodes(
        CONTEXT_LINES
    ):
        out.append(f"@@ -{group[0][1] + 1} +{group[0][3] + 1} @@")
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                out += ["-" + line for line in old[old_start:old_end]]
            out += [(" " if tag == "equal" else "+") + line for line in new[new_start:new_end]]
    return "\n".join(out)


def ir_steps(changes: Iterable[tuple[str, str, bool, str, str]]) -> bytes:
    """Each pass's diff as JSON. A change is name, stage, whether to blame, input and output."""
    steps = [
        {"pass": name, "stage": stage, "culprit": culprit, "diff": head(diff, STEP_CHARACTERS)}
        for name, stage, culprit, before, after in changes
        if (diff := ir_diff(before, after)) or culprit
    ]
    return json.dumps(steps).encode()
