"""Warp specialisation: regions that run side by side, and talk through mbarriers."""

from functools import partial

from passblame_runner.semantics.machine import Batch, Frame
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.control import returned
from passblame_runner.semantics.ops.hazards import Overwritten
from passblame_runner.semantics.ops.ordering import WarpGroup, warp_group
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.turns import Turns
from passblame_runner.semantics.values import Value

WORK_PER_PARTITION = 2e5  # for its thread


@op("ttg.warp_specialize", pure=False)
def warp_specialize(node: Node) -> Meaning:
    default, holder = node.regions
    partitions = node.function.program.regions(node.bodies[1][0].nodes[-1])
    warps = node.integers("partitionNumWarps")

    def frame_of(frame: Frame, number: int) -> Frame:
        """A partition counts its own asynchronous work, so it has a batch of its own."""
        state, ids = frame.batch.state, frame.batch.ids
        if (node, number) not in state:
            group = WarpGroup(warp_group(frame).block, len(ids), warps[number])
            state[node, number] = Batch(
                ids, {}, {WarpGroup: group, Overwritten: state[Overwritten]}
            )
        env: list[Value] = [None] * len(frame.env)
        return Frame(frame.machine, state[node, number], frame.lanes, env, frame.callers)

    def run(frame: Frame, *operands: Value) -> Value:
        own, results = warp_group(frame), []
        if own.block.turns:
            raise NotJudged("a partition is specialised again")
        frame.machine.spend(WORK_PER_PARTITION * len(partitions))
        captures = [*operands, *holder.run(frame, ())]  # releases differ in which op has them
        frames = [frame_of(frame, number) for number in range(len(partitions))]
        for each in frames:
            warp_group(each).clock.join(own.clock, frame.lanes)
        own.block.turns = Turns(frame.size)
        own.block.turns.run(
            lambda: results.extend(default.run(frame, ())),
            [partial(r.run, f, captures) for r, f in zip(partitions, frames, strict=True)],
        )
        own.block.turns = None
        for each in frames:
            own.clock.join(warp_group(each).clock, frame.lanes)
        return returned(results)

    return run
