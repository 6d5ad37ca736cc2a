"""From an op's `loc(...)` to the line that the kernel's author wrote."""

import re

from passblame_runner.records import Location
from passblame_runner.semantics.ir.parser import STRING

_PART = re.compile(rf"({STRING})(?::(\d{{1,9}}))?|(#[\w$.-]+)")
_LIBRARY = re.compile(r"(^|[/\\])triton[/\\]language[/\\]")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


def unquote(literal: str) -> str:
    """The text of an MLIR string literal."""

    def unescape(found: re.Match[bytes]) -> bytes:
        code = found[1]
        return (
            bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)
        )

    return _ESCAPE.sub(unescape, literal[1:-1].encode(errors="replace")).decode(errors="replace")


def source_lines(locations: list[str], aliases: dict[str, str]) -> list[Location]:
    """The frames outside Triton's own library, from the inside out, or else the innermost.

    `locations` are an op's and its callers'.
    """
    frames = []
    seen = set()
    # A call site reads `callsite(callee at caller)`, so the order of the text is inside out.
    pending = [part for text in reversed(locations) for part in reversed(_PART.findall(text))]
    while pending:
        path, line, alias = pending.pop()
        if alias and alias not in seen:
            seen.add(alias)
            pending.extend(reversed(_PART.findall(aliases.get(alias, ""))))
        elif line:
            frames.append(Location(unquote(path), int(line)))
    return own_lines(frames)


def own_lines(frames: list[Location], or_innermost: bool = True) -> list[Location]:
    own = dict.fromkeys(frame for frame in frames if not _LIBRARY.search(frame.path))
    return list(own) or frames[:or_innermost]
