"""A function with its names resolved to slots and its dead code removed."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from passblame_runner.semantics.ir.locations import unquote
from passblame_runner.semantics.ir.tree import Block, Op
from passblame_runner.semantics.ir.types import Type, read_type
from passblame_runner.semantics.model import ParseError

if TYPE_CHECKING:
    from passblame_runner.semantics.program import Program
    from passblame_runner.semantics.regions import Region


@dataclass(eq=False)
class Body:
    """One block."""

    label: str
    arguments: list[int]
    nodes: list["Node"] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    """One op, as the function that gives it meaning sees it."""

    op: Op
    function: "Function"
    outputs: list[int]
    inputs: list[int] = field(default_factory=list)
    bodies: list[list[Body]] = field(default_factory=list)
    regions: list["Region"] = field(default_factory=list)  # the bodies, once translated
    cost: float = 0.0  # work for each instance, about a nanosecond a unit

    @cached_property
    def operands(self) -> list[Type]:
        return [read_type(text) for text in self.op.operand_types]

    @cached_property
    def result(self) -> Type:
        return read_type(self.op.result_types[0])

    @property
    def results(self) -> list[Type]:
        return [read_type(text) for text in self.op.result_types]

    @property
    def users(self) -> list["Node"]:
        return [user for slot in self.outputs for user in self.function.users[slot]]

    def text(self, name: str) -> str | None:
        return self.op.properties.get(name, self.op.attributes.get(name))

    def string(self, name: str) -> str:
        return unquote(self.text(name) or '""')

    def flag(self, name: str, default: bool = False) -> bool:
        text = self.text(name)
        return default if text is None else text != "false"

    def integer(self, name: str, default: int | None = None) -> int:
        text = self.text(name)
        if text is not None:
            return int(text.split(":")[0])
        if default is None:
            raise ParseError(f"{self.op.name} has no `{name}`")
        return default

    def integers(self, name: str) -> list[int]:
        return [int(n) for n in re.findall(r"-?\d+", (self.text(name) or "").split(":")[-1])]

    def segments(self) -> list[slice]:
        """Where each group of operands lies."""
        groups, start = [], 0
        for size in self.integers("operandSegmentSizes"):
            groups.append(slice(start, start + size))
            start += size
        return groups

    def walk(self) -> Iterator["Node"]:
        yield self
        for bodies in self.bodies:
            for body in bodies:
                for node in body.nodes:
                    yield from node.walk()

    @cached_property
    def reads(self) -> set[int]:
        """The slots from outside that this op, or any inside it, uses."""
        return set(self.inputs).union(*(captured(bodies) for bodies in self.bodies))


def defined(bodies: list[Body]) -> set[int]:
    slots = {slot for body in bodies for slot in body.arguments}
    return slots.union(*(node.outputs for body in bodies for node in body.nodes))


def captured(bodies: list[Body]) -> set[int]:
    used: set[int] = set().union(*(node.reads for body in bodies for node in body.nodes))
    return used - defined(bodies)


class Function:
    def __init__(self, op: Op, program: "Program", is_pure: Callable[[Op], bool]) -> None:
        self.op = op
        self.program = program
        self.users: list[list[Node]] = []  # by slot
        self.bodies = self._resolve(op.regions[0], ChainMap())
        self._prune(self.bodies, is_pure)
        self.region: Region | None = None

    def walk(self) -> Iterator[Node]:
        for body in self.bodies:
            for node in body.nodes:
                yield from node.walk()

    def _resolve(self, blocks: list[Block], outer: ChainMap[str, int]) -> list[Body]:
        scope = outer.new_child()

        def declare(name: str) -> int:
            scope[name.removesuffix("#0")] = len(self.users)
            self.users.append([])
            return len(self.users) - 1

        bodies = []
        for block in blocks:
            body = Body(block.label, [declare(argument.name) for argument in block.arguments])
            for op in block.ops:
                names = op.results or [""] * len(op.result_types)
                body.nodes.append(Node(op, self, [declare(name) for name in names]))
            bodies.append(body)
        for node in (node for body in bodies for node in body.nodes):
            for name in node.op.operands:
                slot = scope.get(name.removesuffix("#0"))
                if slot is None:
                    raise ParseError(f"{node.op.name} uses {name}, which is not defined")
                node.inputs.append(slot)
                self.users[slot].append(node)
            node.bodies = [self._resolve(region, scope) for region in node.op.regions]
        return bodies

    def _prune(self, bodies: list[Body], is_pure: Callable[[Op], bool]) -> None:
        """The frontend checks every integer op for overflow, and then drops the answer."""
        dead: set[Node] = set()
        for node in reversed(list(self.walk())):
            if is_pure(node.op) and all(user in dead for user in node.users):
                dead.update(node.walk())
        self.users = [[user for user in users if user not in dead] for users in self.users]
        for group in [bodies, *(inner for node in self.walk() for inner in node.bodies)]:
            for body in group:
                body.nodes = [node for node in body.nodes if node not in dead]
