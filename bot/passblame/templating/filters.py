"""The filters of text and Markdown templates, and those that every flavour has."""

import re
import time
from collections.abc import Callable, Sequence

from passblame.templating import escape
from passblame.templating.escape import Safe

Filters = dict[str, Callable[..., object]]


def line(value: str) -> str:
    """Joins lines, so that a template can give each clause and condition a line of its own."""
    lines = [stripped for line in value.split("\n") if (stripped := line.strip())]
    joined = "".join(line if line[0] in ".,:;)" else f" {line}" for line in lines).lstrip()
    return Safe(joined) if isinstance(value, Safe) else joined


def _count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def commit(value: object) -> str:
    return str(value)[:7] if re.fullmatch("[0-9a-f]{40,64}", str(value)) else str(value)


def _indented(value: object, language: str = "") -> Safe:
    return Safe("\n".join(f"    {line}".rstrip() for line in escape.block(value).split("\n")))


def _excerpt(value: str, lines: int, width: int = 200) -> str:
    """The first lines, or with a negative number the last."""
    found = value.strip("\n").split("\n")
    if len(found) > abs(lines):
        found = [*found[:lines], "…"] if lines > 0 else ["…", *found[lines:]]
    return "\n".join(escape.clip(line, width) for line in found)


def _excess(ratio: float, signed: bool = False) -> str:
    """How many per cent over 1."""
    return f"{'+' if signed and ratio > 1 else ''}{100 * (ratio - 1):,.1f}"


def _age(seconds: float) -> str:
    if seconds < 90:
        return f"{int(max(seconds, 0))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{round(seconds / 3600):,} h"


def _aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """A table's lines, as wide as its shortest row. `sides` has "l" or "r" for each column."""
    columns = [
        [(cell.rjust if side == "r" else cell.ljust)(max(map(len, column))) for cell in column]
        for side, column in zip(sides, zip(*rows, strict=False), strict=False)
    ]
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def as_text(value: object) -> Safe:
    return value if isinstance(value, Safe) else _plain("" if value is None else value)


def as_markdown(value: object) -> Safe:
    return value if isinstance(value, Safe) else escape.text("" if value is None else value)


def _plain(value: object) -> Safe:
    return Safe(escape.one_line(value))


SHARED: Filters = {
    "clip": lambda value, most: escape.clip(str(value), most),
    "count": _count,
    "number": lambda number: f"{number:,}",
    "excess": _excess,
    "microseconds": lambda us: f"{us / 1000:,.2f} ms" if us >= 1000 else f"{us:.1f} µs",
    "age": _age,
    "aligned": _aligned,
    "utc": lambda seconds, form="%Y-%m-%d %H:%M": time.strftime(form, time.gmtime(seconds)),
    "excerpt": _excerpt,
    "line": line,
    "row": lambda value: line(value) + "\n" if value.strip() else "",
    "paragraph": lambda value: line(value) + "\n\n" if value.strip() else "",
}
TEXT: Filters = {
    "code": _plain,
    "prose": _plain,
    "fence": _indented,
    "link": lambda label, url: _plain(url or label),
    "commit": lambda value: _plain(commit(value)),
    "join": lambda items, between="": Safe(str(between).join(map(as_text, items))),
}
MARKDOWN: Filters = {
    "code": escape.code,
    "prose": escape.prose,
    "fence": escape.fence,
    "link": escape.link,
    "commit": lambda value: escape.code(commit(value)),
    "join": lambda items, between="": Safe(str(between).join(map(as_markdown, items))),
}
