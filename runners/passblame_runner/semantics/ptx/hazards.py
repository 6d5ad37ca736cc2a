"""Follows a run's hazards the other way, to find those that are races, and words them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from passblame_runner.records import Location
from passblame_runner.semantics.ir.barriers import barrier_between
from passblame_runner.semantics.ir.tree import Module
from passblame_runner.semantics.model import Fault, FaultKind, NotJudged
from passblame_runner.semantics.ptx.launch import Binary, Run, load
from passblame_runner.semantics.ptx.races import Hazard, Party
from passblame_runner.semantics.ptx.signals import too_early
from passblame_runner.semantics.ptx.spaces import SHARED, TENSOR
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import WARP

MAX_RACES = 32  # pairs of lines that are each followed alone, once one has been found


@dataclass(frozen=True)
class Race:
    hazard: Hazard
    lines: tuple[list[Location], list[Location]]  # of the earlier access and of the later
    excerpt: str
    warps: int  # of a block

    @staticmethod
    def of(binary: Binary, hazard: Hazard) -> "Race":
        first, second = hazard.earlier.instruction, hazard.later.instruction
        lines = binary.source_lines(first), binary.source_lines(second)
        return Race(hazard, lines, binary.excerpt(first, second), load(binary.text).block // WARP)

    @property
    def in_global_memory(self) -> bool:
        return self.hazard.region not in (SHARED, TENSOR)

    @property
    def argument(self) -> str | None:
        return self.hazard.region.strip("`") if self.in_global_memory else None

    @property
    def across_blocks(self) -> bool:
        return self.hazard.earlier.warp // self.warps != self.hazard.later.warp // self.warps

    @property
    def asynchronous(self) -> bool:
        return self.hazard.earlier.asynchronous or self.hazard.later.asynchronous

    def is_barred_in(self, module: Module) -> bool:
        """Whether the module has a barrier between its two lines."""
        (first, second), hazard = self.lines, self.hazard
        if not first or not second or self.across_blocks:
            return False
        both = (first[0], hazard.earlier.writes), (second[0], hazard.later.writes)
        return barrier_between(module, *both)

    def faults(self) -> list[Fault]:
        """As seen from each of its lines: first from the read, if there is one."""
        hazard = self.hazard
        both = [(hazard.later, self.lines[1]), (hazard.earlier, self.lines[0])]
        both = both if hazard.earlier.writes and hazard.swap else both[::-1]
        return [self._fault(*own, *other) for own, other in (both, both[::-1])]

    def _fault(self, own: Party, at: list[Location], other: Party, beside: list[Location]) -> Fault:
        line = f" (line {beside[0].line})" if beside and beside[:1] != at[:1] else ""
        both = f"{self._doing(own, self.hazard.region)} while {self._doing(other, 'it')}{line}"
        message = f"{both}, with no {'wait' if self.hazard.running else 'barrier'} between them"
        location, callers = next(iter(at), None), tuple(at[:0:-1])
        return Fault(FaultKind.RACE, message, location, argument=self.argument, callers=callers)

    def _doing(self, party: Party, what: str) -> str:
        block, warp = divmod(party.warp, self.warps)
        who = "asynchronous work" if party.asynchronous else f"warp {warp}"
        who += f" of CTA {block}" * self.across_blocks
        if party is self.hazard.later and self.hazard.swap is None:
            return f"{who} hands {what} on to other programs"
        return f"{who} {'writes' if party.writes else 'reads'} {what}"


def races(plain: Run, is_wrong: Callable[[Run], bool]) -> list[Race]:
    """One for each pair of lines whose other order leaves other bytes.

    Where the source may mean either order, that counts only if the result `is_wrong`.
    """

    def matter(hazards: Sequence[Hazard]) -> bool:
        try:
            other = plain.again(hazards)
        except NotJudged:
            return True
        strays = other.memory.strays.keys() - plain.memory.strays.keys()
        if strays or bool(other.trap) != bool(plain.trap):
            return True
        changed = not other.memory.leaves_the_same(plain.memory)
        if any(each.region in (SHARED, TENSOR) for each in hazards):
            changed |= other.memory.exchanged != plain.memory.exchanged
        return changed and (not all(map(_may_be_meant, hazards)) or is_wrong(other))

    if not plain.hazards or not matter(plain.hazards):
        return []
    groups, found = _by_lines(plain.binary, plain.hazards), list[Race]()
    for at, hazards in enumerate(groups):
        if found and at >= MAX_RACES:
            break
        # Those in a block's own memory are mostly the compiler's, and one finding.
        known = hazards[0].region in (SHARED, TENSOR) and not all(r.in_global_memory for r in found)
        if not known and (len(groups) == 1 or matter(hazards)):
            found.append(Race.of(plain.binary, hazards[0]))
    rest = [each for each in plain.hazards if not _may_be_meant(each)]
    if not found and rest and matter(rest):  # it takes several at once
        return [Race.of(plain.binary, rest[0])]
    return found


def early_signals(run: Run, awaited: Collection[Location | None]) -> list[Race]:
    """`awaited` are the lines of stores that other instances rely on atomics to see."""
    if not awaited:
        return []
    binary, stores = run.binary, (s for each in run.memory.allocations for s in each.stores)
    in_order = sorted(stores, key=lambda store: store.time)
    found = too_early(
        in_order, lambda made: not set(binary.source_lines(made)[:1]).isdisjoint(awaited)
    )
    return [Race.of(binary, first) for first, *_ in _by_lines(binary, list(found))]


def _may_be_meant(hazard: Hazard) -> bool:
    """A scatter may store several values to one place, and a swap may check a stale read."""
    both = hazard.earlier, hazard.later
    swaps = any(".cas." in each.instruction.opcode for each in both)
    return swaps or (all(each.writes for each in both) and hazard.region not in (SHARED, TENSOR))


def _by_lines(binary: Binary, hazards: Sequence[Hazard]) -> list[list[Hazard]]:
    by_instructions: dict[tuple[str, Instruction, Instruction], list[Hazard]] = {}
    for each in hazards:
        key = each.region, each.earlier.instruction, each.later.instruction
        by_instructions.setdefault(key, []).append(each)
    groups: dict[object, list[Hazard]] = {}
    for (region, first, second), some in by_instructions.items():
        pair = frozenset(tuple(binary.source_lines(each)) for each in (first, second))
        groups.setdefault((region, pair, _may_be_meant(some[0])), []).extend(some)
    return list(groups.values())
