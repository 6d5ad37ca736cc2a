"""What an instruction's builder works with, and the table of builders.

A builder takes each modifier and operand that it understands. Any that is left over is refused,
since a wrong guess would read as a miscompile.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NoReturn, Protocol

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.ptx import literals
from passblame_runner.semantics.ptx.syntax import NAME, Instruction, Variable, split
from passblame_runner.semantics.ptx.threads import Registers, Threads
from passblame_runner.semantics.ptx.types import DTYPES, bits_of, raw

Step = Callable[[Registers, Threads], None]
# Says which of the threads that stand before it may go on.
Gate = Callable[[Registers, Threads, Array], Array]
Address = Callable[[Registers], Array]

_ADDRESS = re.compile(rf"({NAME}|\d\w*)\s*(?:\+\s*(\S+)|(-\s*\S+))?")


class Unknown(NotJudged):
    def __init__(self, what: str) -> None:
        super().__init__(f"the PTX has `{what[:80]}`, which is not known", (f"ptx.{what[:80]}",))


class Modifiers:
    def __init__(self, opcode: str, name: str) -> None:
        self.opcode, self.name = opcode, name
        self.left = opcode[len(name) :].split(".")[1:]

    def refuse(self) -> NoReturn:
        raise Unknown(self.opcode)

    def has(self, *names: str) -> str | None:
        """Takes the first of its modifiers that is among these."""
        for at, each in enumerate(self.left):
            if each in names:
                return self.left.pop(at)
        return None

    def one(self, *names: str) -> str:
        return self.has(*names) or self.refuse()

    def like(self, pattern: str) -> re.Match[str] | None:
        found = next(filter(None, (re.fullmatch(pattern, each) for each in self.left)), None)
        return found if found and self.has(found[0]) else None

    def ignore(self, *names: str) -> None:
        self.left = [each for each in self.left if each not in names]

    def end(self) -> None:
        if self.left:
            self.refuse()


class Names(Protocol):
    """The registers and variables that an instruction can see. A register has a *slot*."""

    def register(self, name: str) -> tuple[int, int] | None:
        """Its slot and bits."""

    def variable(self, name: str) -> Variable | None: ...

    def is_static(self, variable: Variable) -> bool: ...

    def fixed(self, name: str, bits: int) -> int | None:
        """The slot of a special register, or of a variable's address."""

    def constant(self, value: int, bits: int) -> int: ...

    def temporary(self, bits: int) -> int: ...


@dataclass(slots=True)
class Site:
    """One instruction, as it is being translated."""

    instruction: Instruction
    modifiers: Modifiers
    names: Names
    steps: list[Step] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    endings: list[Step] = field(default_factory=list)
    together: int = 0  # threads that must have come to it before any runs it
    before: Gate | None = None
    after: Gate | None = None

    def refuse(self, operand: str) -> NoReturn:
        raise Unknown(f"{self.instruction.opcode} {operand}")

    def operands(self, *counts: int) -> list[str]:
        operands = self.instruction.operands
        if len(operands) not in counts:
            self.refuse(f"with {len(operands)} operands")
        return operands

    def vector(self, text: str, count: int | None = None) -> list[str]:
        items = split(text[1:-1]) if text[:1] == "{" else [text]
        if not items or len(items) != (count or len(items)):
            self.refuse(text)
        return items

    def number(self, text: str) -> int:
        try:
            return literals.integer(text)
        except ValueError:
            self.refuse(text)

    def source(self, text: str, kind: str, wider: bool = False) -> int:
        """With `wider`, a register may have more bits than the type, and is cut."""
        bits = bits_of(kind)
        if text[:1] == "{":
            (text,) = self.vector(text, 1)
        if found := self.names.register(text):
            slot, held = found
            self.reads.append(slot)
            if held == bits:
                return slot
            if not wider or not 1 < bits < held <= 64:
                self.refuse(text)
            whole, part = raw(held), raw(bits)
            return self._derived(slot, bits, lambda value: value.view(whole).astype(part))
        if text[:1] == "!" and bits == 1 and text[1:2] != "!":
            return self._derived(self.source(text[1:].strip(), kind), 1, np.logical_not)
        if (fixed := self.names.fixed(text, bits)) is not None:
            return fixed
        try:
            return self.names.constant(literals.bits(text, kind), bits)
        except ValueError:
            self.refuse(text)

    def target(self, text: str, kind: str, wider: bool = False) -> int:
        """With `wider`, a register may have more bits than the type, which is extended."""
        bits = bits_of(kind)
        if text[:1] == "{":
            (text,) = self.vector(text, 1)
        if text == "_":
            return self.names.temporary(bits)
        slot, held = self.names.register(text) or self.refuse(text)
        self.writes.append(slot)
        if held == bits:
            return slot
        if not wider or not 1 < bits < held <= 64:
            self.refuse(text)
        narrow, whole = self.names.temporary(bits), raw(held)
        part = DTYPES[kind] if kind[0] == "s" else raw(bits)

        def extend(registers: Registers, threads: Threads) -> None:
            registers[slot] = registers[narrow].view(part).astype(whole)

        self.endings.append(extend)
        return narrow

    def sources(self, text: str, kind: str, count: int | None = None) -> list[int]:
        return [self.source(each, kind) for each in self.vector(text, count)]

    def targets(self, text: str, kind: str, count: int | None = None) -> list[int]:
        return [self.target(each, kind) for each in self.vector(text, count)]

    def bracketed(self, text: str) -> list[str]:
        return (split(text[1:-1]) if text[:1] == "[" else None) or self.refuse(text)

    def base_of(self, text: str) -> tuple[str, int]:
        """The name and the offset in `[name + offset]`."""
        inside = text[1:-1].strip() if text[:1] == "[" else text
        found = _ADDRESS.fullmatch(inside) or self.refuse(text)
        return found[1], self.number(found[2] or found[3] or "0")

    def address(self, text: str) -> Address:
        base, offset = self.base_of(text)
        bits = found[1] if (found := self.names.register(base)) else 64
        if bits not in (32, 64) or abs(offset) >> 62:
            self.refuse(text)
        slot = self.source(base, f"b{bits}")
        if bits == 64:
            return lambda registers: registers[slot].view(np.int64) + offset
        short = np.uint32(offset % (1 << 32))
        return lambda registers: (registers[slot].view(np.uint32) + short).astype(np.int64)

    def emit(self, step: Step) -> None:
        self.steps.append(step)

    def _derived(self, slot: int, bits: int, function: Callable[[Array], Array]) -> int:
        made = self.names.temporary(bits)

        def derive(registers: Registers, threads: Threads) -> None:
            registers[made] = function(registers[slot])

        self.emit(derive)
        return made


@dataclass(frozen=True)
class Computation:
    """An instruction that only computes, thread by thread."""

    function: Callable[..., Array | Sequence[Array]]
    results: Sequence[str]  # types. The first operand names them, as in `p|q`.
    sources: Sequence[str]
    wider: bool = False


Builder = Callable[[Site], None]
Former = Callable[[Modifiers, int], Computation]  # given the number of sources
BUILDERS: dict[str, Builder] = {}
_FORMERS: dict[tuple[str, str], Former] = {}


def instruction(*names: str) -> Callable[[Builder], Builder]:
    def enter(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        return builder

    return enter


def computes(names: str, kinds: Collection[str]) -> Callable[[Former], Former]:
    """For the opcodes with these names whose last type is one of `kinds`."""

    def enter(former: Former) -> Former:
        _FORMERS.update({(name, kind): former for name in names.split() for kind in kinds})
        return former

    return enter


@lru_cache(maxsize=4096)
def computation(opcode: str, sources: int) -> Computation | None:
    name, *rest = opcode.split(".")
    kind = next((each for each in reversed(rest) if each in DTYPES), "")
    if (former := _FORMERS.get((name, kind))) is None:
        return None
    modifiers = Modifiers(opcode, name)
    made = former(modifiers, sources)
    modifiers.end()
    return made


@lru_cache(maxsize=4096)
def builder_of(opcode: str) -> tuple[str, Builder]:
    """By the longest name that the opcode starts with."""
    words = opcode.split(".")[:6]
    for length in range(len(words), 0, -1):
        if (name := ".".join(words[:length])) in BUILDERS:
            return name, BUILDERS[name]
    raise Unknown(opcode)


def translate(made: Instruction, names: Names) -> Site:
    if found := computation(made.opcode, len(made.operands) - 1):
        site = Site(made, Modifiers(made.opcode, made.opcode), names)
        _bind(site, found)
    else:
        name, builder = builder_of(made.opcode)
        site = Site(made, Modifiers(made.opcode, name), names)
        builder(site)
        site.modifiers.end()
    site.steps += site.endings
    return site


def _bind(site: Site, form: Computation) -> None:
    carried = "carry" in form.sources
    first, *rest = site.operands(1 + len(form.sources) - carried)
    named = [each.strip() for each in first.split("|")] + ["%carry"] * ("carry" in form.results)
    if len(named) > len(form.results):
        site.refuse(first)
    rest += ["%carry"] * carried
    slots = [site.source(*each, form.wider) for each in zip(rest, form.sources, strict=True)]
    results = [site.target(*each, form.wider) for each in zip(named, form.results, strict=False)]
    function, dtypes, result = form.function, [DTYPES[kind] for kind in form.sources], results[0]

    def several(registers: Registers, threads: Threads) -> None:
        given = (registers[slot].view(dtype) for slot, dtype in zip(slots, dtypes, strict=True))
        for slot, value in zip(results, function(*given), strict=False):
            registers[slot] = value

    def single(registers: Registers, threads: Threads) -> None:
        given = [registers[slot].view(dtype) for slot, dtype in zip(slots, dtypes, strict=True)]
        registers[result] = function(*given)  # type: ignore[assignment]

    # Most of the time goes into instructions with two sources.
    a, b, a_type, b_type = slots[0], slots[-1], dtypes[0], dtypes[-1]

    def binary(registers: Registers, threads: Threads) -> None:
        registers[result] = function(registers[a].view(a_type), registers[b].view(b_type))  # type: ignore[assignment]

    site.emit(several if len(form.results) > 1 else binary if len(slots) == 2 else single)
