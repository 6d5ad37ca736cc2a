"""Follows a run's hazards the other way, to find those that are races, and words them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from passblame_runner.records import Location
from passblame_runner.semantics.model import Fault, FaultKind, NotJudged
from passblame_runner.semantics.ptx.launch import Binary, Run
from passblame_runner.semantics.ptx.races import Hazard, Party
from passblame_runner.semantics.ptx.spaces import SHARED, TENSOR
from passblame_runner.semantics.ptx.syntax import Instruction

MAX_RACES = 32  # pairs of lines that are each followed alone, once one has been found


@dataclass(frozen=True)
class Race:
    hazard: Hazard
    lines: tuple[list[Location], list[Location]]  # of the earlier access and of the later
    excerpt: str

    @property
    def in_global_memory(self) -> bool:
        return self.hazard.region not in (SHARED, TENSOR)

    def fault(self) -> Fault:
        """It lies at the read, if there is one."""
        hazard = self.hazard
        both = [(hazard.later, self.lines[1]), (hazard.earlier, self.lines[0])]
        (own, at), (other, beside) = both if hazard.earlier.writes else both[::-1]
        line = f" (line {beside[0].line})" if beside and beside[:1] != at[:1] else ""
        lacking = "wait" if hazard.earlier.asynchronous else "barrier"
        message = f"{_doing(own)} {hazard.region} while {_doing(other)} it{line}"
        return Fault(
            FaultKind.RACE,
            f"{message}, with no {lacking} between them",
            next(iter(at), None),
            argument=hazard.region.strip("`") if self.in_global_memory else None,
            callers=tuple(at[:0:-1]),
        )


def _doing(party: Party) -> str:
    who = "asynchronous work" if party.asynchronous else f"warp {party.warp}"
    return f"{who} {'writes' if party.writes else 'reads'}"


def races(plain: Run, is_wrong: Callable[[Run], bool]) -> list[Race]:
    """One for each pair of lines whose other order leaves other bytes, if those are wrong."""
    binary = plain.binary

    def matter(hazards: Sequence[Hazard]) -> bool:
        try:
            other = plain.again(hazards)
        except NotJudged:
            return True
        strays = other.memory.strays.keys() - plain.memory.strays.keys()
        if strays or bool(other.trap) != bool(plain.trap):
            return True
        # Only global memory has races that the source allows, such as stores to one place.
        inside = any(each.region in (SHARED, TENSOR) for each in hazards)
        return not other.memory.leaves_the_same(plain.memory) and (inside or is_wrong(other))

    def race(hazard: Hazard) -> Race:
        first, second = hazard.earlier.instruction, hazard.later.instruction
        lines = binary.source_lines(first), binary.source_lines(second)
        return Race(hazard, lines, binary.excerpt(first, second))

    if not plain.hazards or not matter(plain.hazards):
        return []
    groups, found = _by_lines(binary, plain.hazards), list[Race]()
    for at, hazards in enumerate(groups):
        if found and at >= MAX_RACES:
            break
        # Those in a block's own memory are mostly the compiler's, and one finding.
        known = hazards[0].region in (SHARED, TENSOR) and not all(r.in_global_memory for r in found)
        if not known and (len(groups) == 1 or matter(hazards)):
            found.append(race(hazards[0]))
    if found or not is_wrong(plain.again(plain.hazards)):
        return found
    return [race(plain.hazards[0])]  # it takes several at once


def _by_lines(binary: Binary, hazards: Sequence[Hazard]) -> list[list[Hazard]]:
    by_instructions: dict[tuple[str, Instruction, Instruction], list[Hazard]] = {}
    for each in hazards:
        key = each.region, each.earlier.instruction, each.later.instruction
        by_instructions.setdefault(key, []).append(each)
    groups: dict[object, list[Hazard]] = {}
    for (region, first, second), some in by_instructions.items():
        pair = frozenset(tuple(binary.source_lines(each)) for each in (first, second))
        groups.setdefault((region, pair), []).extend(some)
    return list(groups.values())
