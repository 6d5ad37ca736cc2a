"""Runs a user's inline PTX for the IR executor, with a thread for each pack of elements."""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged, ParseError
from passblame_runner.semantics.ptx import schedule, syntax
from passblame_runner.semantics.ptx.decoding import builder_of, computation
from passblame_runner.semantics.ptx.instructions import moves
from passblame_runner.semantics.ptx.names import Visible
from passblame_runner.semantics.ptx.program import build
from passblame_runner.semantics.ptx.threads import Budget, Geometry, Threads
from passblame_runner.semantics.ptx.types import raw

_REGISTERS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}  # their bits
_OPERAND = re.compile(r"\$(?:(\d+)|\{(\d+)\}|\$)")


class Inline:
    """Raises NotJudged for what depends on memory or on which thread has an element."""

    def __init__(self, text: str, constraints: str) -> None:
        kinds = [each.strip() for each in constraints.split(",") if "~" not in each]
        self.outputs = sum(each.startswith("=") for each in kinds)
        # An input that is tied to an output starts in its register.
        places = [int(each) if each.isdigit() else at for at, each in enumerate(kinds)]
        sizes = [_REGISTERS.get(kinds[at].lstrip("=&")) for at in places]
        self._bits = [each or _refuse(constraints) for each in sizes]
        types = ["pred" if bits == 1 else f"b{bits}" for bits in self._bits]
        body = _OPERAND.sub(
            lambda m: "$" if m[0] == "$$" else f"%given{places[int(m[1] or m[2])]}", text
        )
        before = "".join(f".reg .{kind} %given{at};" for at, kind in enumerate(types))
        after = "".join(f"mov.{types[at]} %given{at}, %given{at};" for at in range(self.outputs))
        try:
            self._program = build(
                syntax.parse(f".entry inline {{{before}{{{body}\n}}end: {after}}}")
            )
        except ParseError:
            _refuse("its text")
        except NotJudged as error:
            _refuse(error.ops[0].removeprefix("ptx.") if error.ops else "its text")
        entry, layout = self._program.entry, self._program.layout
        self.length = len(entry.body)
        for each in entry.body:
            if not _only_computes(each):
                _refuse(each.opcode)
        for name, _ in layout.specials:
            _refuse(name if isinstance(name, str) else name.name)
        names = Visible(layout, self._program.frame, entry.scope)
        self._slots = [(names.register(f"%given{at}") or _refuse("operands"))[0] for at in places]

    def run(self, inputs: Sequence[Array], count: int, limit: float) -> list[Array]:
        """Of unsigned integers, with `count` in each."""
        first = self.outputs
        given = zip(self._slots[first:], self._bits[first:], inputs, strict=True)
        threads = Threads(Geometry((1, 1, 1), count), np.zeros(1, int), Budget(limit))
        registers = schedule.run(
            self._program,
            threads,
            {slot: value.astype(raw(bits))[None] for slot, bits, value in given},
        )
        return [registers[self._slots[at]].view(raw(self._bits[at]))[0] for at in range(first)]


def _only_computes(made: syntax.Instruction) -> bool:
    if made.opcode.startswith("bra") or computation(made.opcode, len(made.operands) - 1):
        return True
    ends = made.opcode.startswith(("ret", "exit", "brx"))
    return not ends and builder_of(made.opcode)[1] in (moves.move, moves.nothing)


def _refuse(what: str) -> NoReturn:
    name = f"inline PTX ({what[:30]})"
    raise NotJudged(f"unsupported: {name}", (name,))
