"""Whether a module has a barrier between two lines of its source."""

from passblame_runner.records import Location
from passblame_runner.semantics.ir.locations import source_lines, unquote
from passblame_runner.semantics.ir.tree import Block, Module, Op

BARRIERS = ("gpu.barrier", "ttg.barrier")
_READS = ("load", "gather", "global_to_local")
_WRITES = ("store", "atomic", "scatter", "descriptor_reduce", "local_to_global", "tma_reduce")
Statement = tuple[Location, bool]  # with whether it writes


def barrier_between(module: Module, first: Statement, second: Statement) -> bool:
    """True only if both are there, and every way from the one to the other passes one."""
    walk = _Walk(module, first, second)
    for function in walk.functions.values():
        if function.properties.get("sym_visibility", '"public"') == '"public"':
            walk.call(function, False)
    return len(walk.seen) == len({first, second}) and not walk.reached


class _Walk:
    """Each step is told, and tells, whether the first may have run since the last barrier."""

    def __init__(self, module: Module, first: Statement, second: Statement) -> None:
        self._aliases, self._first, self._second = module.aliases, first, second
        self.functions = {
            unquote(op.properties.get("sym_name", '""')): op
            for op in module.walk()
            if op.name == "tt.func" and op.regions and op.regions[0]
        }
        self.seen: set[Statement] = set()
        self.reached = False
        self._known: dict[tuple[Op, bool], bool] = {}

    def call(self, function: Op, open_: bool) -> bool:
        entry, *others = function.regions[0]
        open_ = self._block(entry, open_)
        return self._any_order(others, open_) if others else open_

    def _any_order(self, blocks: list[Block], open_: bool) -> bool:
        for _ in range(2):
            open_ |= any([self._block(block, open_) for block in blocks])  # noqa: C419
        return open_

    def _block(self, block: Block, open_: bool) -> bool:
        for op in block.ops:
            if (op, open_) not in self._known:
                self._known[op, open_] = open_  # for a call of itself
                self._known[op, open_] = self._op(op, open_)
            open_ = self._known[op, open_]
        return open_

    def _op(self, op: Op, open_: bool) -> bool:
        if op.name in BARRIERS:
            return False
        if callee := self.functions.get(op.properties.get("callee", "").lstrip("@").strip('"')):
            return self.call(callee, open_)
        if op.name == "scf.if":
            return any([self._block(r[0], open_) if r else open_ for r in op.regions])  # noqa: C419
        if op.regions:
            return self._any_order([block for region in op.regions for block in region], open_)
        writes = any(word in op.name for word in _WRITES)
        if writes or any(word in op.name for word in _READS):
            for line in source_lines([op.location], self._aliases)[:1]:
                self.seen |= {(line, writes)} & {self._first, self._second}
                self.reached |= open_ and (line, writes) == self._second
                open_ |= (line, writes) == self._first
        return open_
