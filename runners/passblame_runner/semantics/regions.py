"""Runs translated blocks, and the branches between them."""

from collections.abc import Callable, Sequence

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.model import ParseError
from passblame_runner.semantics.nodes import Body, Node, captured, defined
from passblame_runner.semantics.values import Value, merge, take

# Takes the frame and the operands. Returns the result, or a sequence if there is not exactly one.
Meaning = Callable[..., Value]

BRANCHES = {"cf.br", "cf.cond_br"}
TERMINATORS = BRANCHES | {
    "scf.condition",
    "scf.yield",
    "tt.map_elementwise.return",
    "tt.reduce.return",
    "tt.return",
    "tt.scan.return",
    "ttg.warp_return",
    "ttg.warp_specialize.partitions",
    "ttg.warp_yield",
}
WORK_PER_OP = 3000.0  # whatever the size of the batch


class Code:
    """One block, ready to run."""

    def __init__(self, body: Body, meanings: list[Meaning], alone: bool) -> None:
        if not body.nodes or body.nodes[-1].op.name not in TERMINATORS:
            raise ParseError("a block does not end with a terminator")
        *nodes, self.last = body.nodes
        self.arguments = body.arguments
        self.fixed_work = WORK_PER_OP * len(body.nodes)
        self.work = sum(node.cost for node in nodes)
        # Dropping a value after its last use lets the next one reuse memory that is still in cache.
        live = defined([body]) - self.last.reads if alone else set()
        self.steps = []
        for node, meaning in zip(reversed(nodes), reversed(meanings), strict=True):
            spent = live & node.reads
            live -= spent
            output = node.outputs[0] if len(node.outputs) == 1 else None
            self.steps.append((meaning, node.inputs, output, node.outputs, tuple(spent)))
        self.steps.reverse()

    def run(self, frame: Frame, arguments: Sequence[Value]) -> list[Value]:
        """Returns the terminator's operands."""
        frame.machine.spend(self.fixed_work + self.work * len(frame.lanes))
        env = frame.env
        fetch = env.__getitem__
        for slot, value in zip(self.arguments, arguments, strict=True):
            env[slot] = value
        for meaning, inputs, output, outputs, spent in self.steps:
            result = meaning(frame, *map(fetch, inputs))
            if output is not None:
                env[output] = result
            elif outputs:
                for slot, value in zip(outputs, result, strict=True):
                    env[slot] = value
            for slot in spent:
                env[slot] = None
        return [env[slot] for slot in self.last.inputs]


class Region:
    def __init__(self, bodies: list[Body], translate: Callable[[Node], Meaning]) -> None:
        self.captured = captured(bodies)
        self.visible = self.captured | defined(bodies)
        self.blocks = {
            body.label: Code(body, [translate(n) for n in body.nodes[:-1]], len(bodies) == 1)
            for body in bodies
        }
        self.entry = self.blocks[bodies[0].label] if bodies else None

    def work(self, runs: float, instances: float) -> float:
        """The least that some runs take, with that many instances in them all told."""
        return self.entry.fixed_work * runs + self.entry.work * instances if self.entry else 0

    def run(self, frame: Frame, arguments: Sequence[Value]) -> list[Value]:
        if self.entry is None:
            return []
        if self.entry.last.op.name not in BRANCHES:
            return self.entry.run(frame, arguments)
        # Instances that part at a branch go on apart until they leave the region.
        ends = Ends(frame.size)
        paths = [(frame, np.arange(frame.size), self.entry, list(arguments))]
        while paths:
            frame, index, block, values = paths.pop()
            values = block.run(frame, values)
            if block.last.op.name not in BRANCHES:
                ends.add(index, values)
                continue
            targets = [self.blocks[label] for label in block.last.op.successors]
            if block.last.op.name == "cf.br":
                paths.append((frame, index, targets[0], values))
                continue
            condition = frame.decided(values[0])
            groups = block.last.segments()
            for side, taken in ((1, ~condition), (0, condition)):
                passed = values[groups[side + 1]]
                if taken.all():
                    paths.append((frame, index, targets[side], passed))
                elif taken.any():
                    some = np.flatnonzero(taken)
                    passed = [take(value, some) for value in passed]
                    part = frame.subset(some, self.visible)
                    paths.append((part, index[some], targets[side], passed))
        return ends.merged()


class Ends:
    """Collects the results of instances that finish at different times."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.indices: list[Array] = []
        self.results: list[Sequence[Value]] = []

    def add(self, index: Array, values: Sequence[Value]) -> None:
        self.indices.append(index)
        self.results.append(values)

    def merged(self) -> list[Value]:
        columns = zip(*self.results, strict=True)
        return [merge(list(parts), self.indices, self.size) for parts in columns]
