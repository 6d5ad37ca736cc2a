"""Whether a module has a barrier between two lines of its source."""

from collections.abc import Iterator

from passblame_runner.records import Location
from passblame_runner.semantics.ir.locations import source_lines, unquote
from passblame_runner.semantics.ir.tree import Block, Module, Op

BARRIERS = ("gpu.barrier", "ttg.barrier")
MAX_OPS = 1 << 18  # once calls are written out
Placed = tuple[Op, tuple[Block, ...]]  # with the blocks that may or may not run, around it


def barrier_between(module: Module, first: Location, second: Location) -> bool:
    """True only if every way from the one to the other is sure to pass one."""
    placed = [each for _, each in zip(range(MAX_OPS), _in_order(module), strict=False)]
    accesses = [
        (at, source_lines([op.location], module.aliases)[:1])
        for at, (op, _) in enumerate(placed)
        if any(word in op.name for word in ("load", "store", "atomic", "copy", "gather", "scatter"))
    ]
    starts, ends = ([at for at, line in accesses if line == [each]] for each in (first, second))
    if not starts or not ends or starts[-1] > ends[0]:
        return False
    paths = placed[starts[-1]][1], placed[ends[0]][1]
    return any(
        op.name in BARRIERS and any(path[: len(around)] == around for path in paths)
        for op, around in placed[starts[-1] : ends[0]]
    )


def _in_order(module: Module) -> Iterator[Placed]:
    functions = {
        unquote(op.properties.get("sym_name", '""')): op
        for op in module.walk()
        if op.name == "tt.func" and op.regions and op.regions[0]
    }

    def inside(holder: Op, around: tuple[Block, ...], calling: frozenset[Op]) -> Iterator[Placed]:
        for region in holder.regions:
            for at, block in enumerate(region):
                path = around if holder.name == "tt.func" and not at else (*around, block)
                for op in block.ops:
                    yield op, path
                    callee = functions.get(op.properties.get("callee", "").lstrip("@").strip('"'))
                    if callee not in calling:
                        yield from inside(
                            callee or op, path, calling | {callee} if callee else calling
                        )

    for function in functions.values():
        if function.properties.get("sym_visibility", '"public"') == '"public"':
            yield from inside(function, (), frozenset({function}))
