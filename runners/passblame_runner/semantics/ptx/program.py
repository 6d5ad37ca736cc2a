"""Translates a kernel, with its calls inlined, into stretches of straight code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.ptx import instructions  # noqa: F401
from passblame_runner.semantics.ptx.decoding import (
    Gate,
    Modifiers,
    Site,
    Step,
    Unknown,
    translate,
)
from passblame_runner.semantics.ptx.names import Frame, Layout, Visible
from passblame_runner.semantics.ptx.syntax import Function, Instruction, Module, Scope, split
from passblame_runner.semantics.ptx.threads import Registers, Threads

MAX_INSTRUCTIONS = 500_000  # once calls are inlined
MAX_CALL_DEPTH = 64
MAX_UNKNOWN = 20  # that are named
_THREADS = re.compile(r"\.(?:reqntid|maxntid)\s+(\d{1,4})(?:\s*,\s*1\b){0,2}\s*(?:\.|\Z)")


@dataclass(eq=False)
class Stretch:
    """Threads wait only before a stretch, and part only after one."""

    steps: list[Step] = field(default_factory=list)
    together: int = 0
    gate: Gate | None = None
    waits_at: Instruction | None = None
    following: "Stretch | None" = None  # with none, the thread ends
    # Threads for which the slot is true go to the first target, or it holds their target's place.
    choice: int | None = None
    targets: list["Stretch | None"] = field(default_factory=list)
    needed: set[int] = field(default_factory=set)  # slots that it reads before it writes them
    written: set[int] = field(default_factory=set)
    kept: tuple[int, ...] = ()  # those of `written` that threads elsewhere may still need
    order: int = 0


@dataclass(frozen=True)
class Program:
    module: Module
    entry: Function
    first: Stretch
    layout: Layout
    frame: Frame  # the kernel's own

    @property
    def block(self) -> int:
        found = _THREADS.search(self.entry.directives)
        if not found or int(found[1]) % 32 or not 0 < int(found[1]) <= 1024:
            raise NotJudged("the PTX does not say how many threads a block has")
        return int(found[1])


def build(module: Module) -> Program:
    if len(module.entries) != 1:
        raise NotJudged(f"the PTX has {len(module.entries)} kernels, not one")
    (entry,) = module.entries
    if _size(module, entry, {}, 0) > MAX_INSTRUCTIONS:
        raise NotJudged(f"the PTX has over {MAX_INSTRUCTIONS:,} instructions")
    builder = _Builder(module, Layout(entry))
    first, frame = builder.stretch, Frame()
    builder.inline(entry, frame, None)
    if builder.unknown:
        ops = dict.fromkeys(op for error in builder.unknown for op in error.ops)
        raise NotJudged(str(builder.unknown[0]), tuple(ops)[:MAX_UNKNOWN])
    stretches = _in_order(first)
    needed = set().union(*(each.needed for each in stretches))
    for order, stretch in enumerate(stretches):
        stretch.order, stretch.kept = order, tuple(stretch.written & needed)
    return Program(module, entry, first, builder.layout, frame)


def _callee(call: Instruction) -> str:
    return next((each for each in call.operands if each[:1] != "("), "")


def _size(module: Module, function: Function, known: dict[Function, int], depth: int) -> int:
    if depth > MAX_CALL_DEPTH:
        raise NotJudged(f"the PTX's calls nest over {MAX_CALL_DEPTH} deep")
    if function not in known:
        calls = (each for each in function.body if each.opcode in ("call", "call.uni"))
        callees = filter(None, (module.functions.get(_callee(each)) for each in calls))
        known[function] = len(function.body) + sum(
            _size(module, each, known, depth + 1) for each in callees
        )
    return known[function]


def _in_order(first: Stretch) -> list[Stretch]:
    """Each before those that it leads to, loops aside, so that threads that part meet again."""

    def successors(stretch: Stretch) -> Iterator[Stretch]:
        found = filter(None, (stretch.following, *stretch.targets))
        return iter(sorted(found, key=lambda each: -each.order))

    done, seen, path = [], {first}, [(first, successors(first))]
    while path:
        if (following := next(path[-1][1], None)) is None:
            done.append(path.pop()[0])
        elif following not in seen:
            seen.add(following)
            path.append((following, successors(following)))
    return done[::-1]


class _Builder:
    def __init__(self, module: Module, layout: Layout) -> None:
        self.module, self.layout = module, layout
        self.stretch = Stretch()
        self.unknown: list[Unknown] = []

    def inline(self, function: Function, frame: Frame, back: Stretch | None) -> None:
        views: dict[Scope, Visible] = {}
        jumps = [each for each in function.body if each.opcode.startswith(("bra", "brx"))]
        places = {jump: _targets(jump) for jump in jumps}
        starts = {place: Stretch() for each in places.values() for place in each}
        for at, instruction in enumerate(function.body):
            if at in starts:
                self._go_on(starts[at])
            if instruction.scope not in views:
                views[instruction.scope] = Visible(self.layout, frame, instruction.scope)
            names, name = views[instruction.scope], instruction.opcode.partition(".")[0]
            try:
                if name in ("bra", "brx"):
                    self._jump(instruction, names, [starts[each] for each in places[instruction]])
                elif name in ("ret", "exit"):
                    self._jump(instruction, names, [back if name == "ret" else None])
                elif name == "call" and _callee(instruction) in self.module.functions:
                    self._call(instruction, names)
                else:
                    self._add(translate(instruction, names))
            except Unknown as error:
                self.unknown.append(error)
        if len(function.body) in starts:
            self._go_on(starts[len(function.body)])
        self._go_on(back or Stretch())

    def _go_on(self, stretch: Stretch, falls: bool = True) -> None:
        self.stretch.following = stretch if falls else self.stretch.following
        stretch.order, self.stretch = self.stretch.order + 1, stretch

    def _jump(self, jump: Instruction, names: Visible, targets: list[Stretch | None]) -> None:
        name = jump.opcode.partition(".")[0]
        site, stretch = Site(jump, Modifiers(jump.opcode, name), names), self.stretch
        site.modifiers.ignore("uni", "idx")
        site.modifiers.end()
        if name == "brx" and not jump.guard:
            stretch.choice = site.source(site.operands(2)[0], "u32")
        elif name == "brx":
            site.refuse("with a guard")
        elif jump.guard:
            stretch.choice = site.source(jump.guard, "pred")
        else:
            stretch.following = targets.pop()
        stretch.targets = targets
        self._note(site)
        self._go_on(Stretch(), falls=bool(jump.guard))

    def _call(self, call: Instruction, names: Visible) -> None:
        function, back = self.module.functions[_callee(call)], Stretch()
        lists = (split(each[1:-1]) for each in call.operands if each[:1] == "(")
        given = [names.variable(name) for each in lists for name in each]
        formal = function.results + function.parameters
        if call.opcode not in ("call", "call.uni") or len(given) != len(formal) or None in given:
            raise Unknown(f"{call.opcode} {function.name}")
        if call.guard:
            skip = call.guard[1:] if call.guard[0] == "!" else f"!{call.guard}"
            self._jump(Instruction("bra", [], skip, call.scope, call.line, None), names, [back])
        addresses = (self.layout.address(names.frame, each) for each in given if each)
        self.inline(function, Frame(dict(zip(formal, addresses, strict=True))), back)

    def _add(self, site: Site) -> None:
        instruction, steps = site.instruction, site.steps
        guard = None
        if instruction.guard:
            guard = site.source(instruction.guard.lstrip("! "), "pred"), "!" in instruction.guard
            site.reads += site.writes
            site.steps = [_guarded(steps, *guard, site.writes)] if steps else []
        if site.before or site.together > self.stretch.together:
            self._wait(site, site.before, guard)
            self.stretch.together = site.together
        self._note(site)
        if site.after:
            together = self.stretch.together
            self._wait(site, site.after, guard)
            self.stretch.needed.update(site.reads)
            self.stretch.together = together

    def _wait(self, site: Site, gate: Gate | None, guard: tuple[int, bool] | None) -> None:
        gate = _guarded_gate(gate, *guard) if gate and guard else gate
        self._go_on(Stretch(gate=gate, waits_at=site.instruction))

    def _note(self, site: Site) -> None:
        stretch = self.stretch
        stretch.steps += site.steps
        stretch.needed.update(slot for slot in site.reads if slot not in stretch.written)
        stretch.written.update(site.writes)


def _targets(jump: Instruction) -> list[int]:
    name = jump.operands[-1] if jump.operands else ""
    scope: Scope | None = jump.scope
    while scope and name not in scope.labels:
        scope = scope.parent
    found = []
    for label in scope.tables.get(name, [name]) if scope else [name]:
        holder = scope
        while holder and label not in holder.labels:
            holder = holder.parent
        if holder is None:
            raise NotJudged(f"the PTX jumps to `{label[:60]}`, which it does not define")
        found.append(holder.labels[label])
    if not found or (len(found) > 1 and not jump.opcode.startswith("brx")):
        raise Unknown(f"{jump.opcode} {name}")
    return found


def _guarded(steps: list[Step], guard: int, negated: bool, writes: list[int]) -> Step:
    def run(registers: Registers, threads: Threads) -> None:
        holds, outer = ~registers[guard] if negated else registers[guard], threads.on
        if np.count_nonzero(holds) == holds.size:
            for step in steps:
                step(registers, threads)
        elif np.count_nonzero(on := holds & outer):
            before, threads.on = [registers[slot] for slot in writes], on
            for step in steps:
                step(registers, threads)
            threads.on = outer
            for slot, old in zip(writes, before, strict=True):
                registers[slot] = blended(holds, registers[slot], old)

    return run


def _guarded_gate(gate: Gate, guard: int, negated: bool) -> Gate:
    def passing(registers: Registers, threads: Threads, on: Array) -> Array:
        held = on & (~registers[guard] if negated else registers[guard])
        return on & ~held | gate(registers, threads, held) if held.any() else on

    return passing


def blended(chosen: Array, new: Array, old: Array) -> Array:
    return old if new is old else np.where(chosen, new, old.view(new.dtype))
