"""Gives each register a slot, and each variable an address."""

from dataclasses import dataclass, field

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.ptx.syntax import Function, Scope, Variable
from passblame_runner.semantics.ptx.threads import SPECIALS, Registers, Threads
from passblame_runner.semantics.ptx.types import raw

# The kernel's parameters and the module's variables. No program has its heap this low.
STATIC = 1 << 21
SHARED_START = 1024  # a GPU keeps what lies below for itself
RANK_SHIFT = 24  # a shared address has its block's rank in the cluster from this bit on
MAX_BYTES = {"static": 1 << 21, "local": 1 << 19, "shared": 1 << 18}


@dataclass(eq=False)
class Frame:
    """One inlined call."""

    addresses: dict[Variable, int] = field(default_factory=dict)
    registers: dict[tuple[Scope, str], int] = field(default_factory=dict)


class Layout:
    def __init__(self, entry: Function) -> None:
        self.sizes = dict.fromkeys(MAX_BYTES, 0)
        self.static: dict[Variable, int] = {}  # their offsets
        self._shared: dict[Variable, int] = {}
        self._bits: list[int] = []  # by slot
        self._constants: dict[tuple[int, int], int] = {}
        self.specials: dict[tuple[str | Variable, int], int] = {}
        self.carry = self.slot(1)
        for parameter in entry.parameters:
            self.static[parameter] = self._allocate("static", parameter)

    def slot(self, bits: int) -> int:
        self._bits.append(bits)
        return len(self._bits) - 1

    def constant(self, value: int, bits: int) -> int:
        if (value, bits) not in self._constants:
            self._constants[value, bits] = self.slot(bits)
        return self._constants[value, bits]

    def special(self, what: str | Variable, bits: int) -> int:
        if isinstance(what, Variable) and what.size and what not in self._shared:
            self._shared[what] = self._allocate("shared", what)
        if (what, bits) not in self.specials:
            self.specials[what, bits] = self.slot(bits)
        return self.specials[what, bits]

    def address(self, frame: Frame, variable: Variable) -> int:
        """Of one that is not shared. A function's parameters lie in local memory."""
        if variable.space in ("global", "const") and variable not in self.static:
            self.static[variable] = self._allocate("static", variable)
        if variable in self.static:
            return STATIC + self.static[variable]
        if variable not in frame.addresses:
            frame.addresses[variable] = self._allocate("local", variable)
        return frame.addresses[variable]

    @property
    def dynamic_shared(self) -> int:
        """Where the shared memory starts that a launch sizes."""
        return SHARED_START + -(-self.sizes["shared"] // 1024) * 1024

    def registers(self, threads: Threads) -> Registers:
        zeros: dict[int, Array] = {bits: np.zeros((1, 1), raw(bits)) for bits in set(self._bits)}
        registers = [zeros[bits] for bits in self._bits]
        for (value, bits), slot in self._constants.items():
            registers[slot] = np.full((1, 1), value, raw(bits))
        for (what, bits), slot in self.specials.items():
            if isinstance(what, str):
                found = threads.special(what)
            else:
                start = SHARED_START + self._shared[what] if what.size else self.dynamic_shared
                found = (threads.special("%cluster_ctarank") << RANK_SHIFT) + start
            registers[slot] = found.astype(raw(bits))
        return registers

    def _allocate(self, space: str, variable: Variable) -> int:
        start = -(-self.sizes[space] // variable.align) * variable.align
        self.sizes[space] = start + variable.size
        if self.sizes[space] > MAX_BYTES[space]:
            raise NotJudged(f"the PTX declares over {MAX_BYTES[space] >> 10} KiB of {space} memory")
        return start


@dataclass
class Visible:
    """The names in one scope of one call."""

    layout: Layout
    frame: Frame
    scope: Scope
    _found: dict[str, tuple[int, int] | None] = field(default_factory=dict)

    def register(self, name: str) -> tuple[int, int] | None:
        if name not in self._found:
            self._found[name] = self._register(name)
        return self._found[name]

    def _register(self, name: str) -> tuple[int, int] | None:
        family = name.rstrip("0123456789")
        number = name[len(family) :][:10]
        scope: Scope | None = self.scope
        while scope:
            count, bits = scope.families.get(family, (0, 0))
            bits = scope.registers.get(name) or (bits if number and int(number) < count else 0)
            if bits > 128:
                return None
            if bits:
                if (scope, name) not in self.frame.registers:
                    self.frame.registers[scope, name] = self.layout.slot(bits)
                return self.frame.registers[scope, name], bits
            scope = scope.parent
        return (self.layout.carry, 1) if name == "%carry" else None

    def variable(self, name: str) -> Variable | None:
        scope: Scope | None = self.scope
        while scope and name not in scope.variables:
            scope = scope.parent
        return scope.variables[name] if scope else None

    def is_static(self, variable: Variable) -> bool:
        return variable in self.layout.static

    def fixed(self, name: str, bits: int) -> int | None:
        if bits not in (16, 32, 64):
            return None
        if name in SPECIALS:
            return self.layout.special(name, bits)
        if bits == 16 or (variable := self.variable(name)) is None:
            return None
        if variable.space == "shared":
            return self.layout.special(variable, bits)
        return self.constant(self.layout.address(self.frame, variable), bits)

    def constant(self, value: int, bits: int) -> int:
        return self.layout.constant(value, bits)

    def temporary(self, bits: int) -> int:
        return self.layout.slot(bits)
