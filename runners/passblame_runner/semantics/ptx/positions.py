"""From an instruction to the line that the kernel's author wrote, and to the PTX around it."""

import re
from collections.abc import Sequence

from passblame_runner.records import Location
from passblame_runner.semantics.ir.locations import own_lines
from passblame_runner.semantics.ptx.syntax import Instruction, Module, Position

CONTEXT = 8  # instructions before each that is shown, and half as many after
LONGEST = 160
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_CODE = re.compile(r"\s*(?!//|\$L__(tmp|func))[^\s.{}]")


def source_lines(module: Module, instruction: Instruction) -> list[Location]:
    """From the inside out."""

    def located(position: Position) -> Location:
        name = module.files.get(position.file, "").encode(errors="replace")
        name = _ESCAPE.sub(lambda m: bytes([int(m[1], 8) % 256]) if m[1][1:] else m[1], name)
        return Location(name.decode(errors="replace"), position.line)

    frames, position = [], instruction.position
    while position:
        frames.append(located(position))
        # Older releases do not say where Triton's own functions were inlined.
        last = position.previous if not own_lines(frames, or_innermost=False) else None
        position = position.inlined_at or last
    return own_lines(frames)


def excerpt(text: str, instructions: Sequence[Instruction]) -> str:
    """With a `>` before each of them."""
    marked = {each.line for each in instructions}
    lines = [(n, line) for n, line in enumerate(text.split("\n")) if _CODE.match(line)]
    places = [at for at, (number, _) in enumerate(lines) if number in marked]
    shown = {n for at in places for n in range(max(at - CONTEXT, 0), at + CONTEXT // 2 + 1)}
    parts: list[str] = []
    for at in sorted(shown & set(range(len(lines)))):
        number, line = lines[at]
        parts += ["..."] * (bool(parts) and at - 1 not in shown)
        parts.append(
            f"{'>' if number in marked else ' '} {number + 1:5} {' '.join(line.split())}"[:LONGEST]
        )
    return "\n".join(parts)
