"""What an answer's text takes for granted about its task's sizes, which shrinking may break."""

import ast
import math
import re
from collections.abc import Iterator
from functools import cached_property

from passblame_runner.answers.shrinking import Plan, Shapes
from passblame_runner.answers.tasks import INPUTS, RANGE_END, number_of

LEAST, LARGEST_BLOCK = 8, 1 << 16
_BLOCK = re.compile(r"(?i:block|tile|chunk|warp|stages)|^B[A-Z]$|^B_")
_ACCESS = re.compile(r"\b(?:load|store|atomic_\w+)$")


class Assumptions:
    def __init__(self, text: str) -> None:
        self._tree = ast.parse(text)
        # Many answers end in a copy of the task's sizes and inputs, which they never use.
        code = [each for each in self._tree.body if getattr(each, "name", "") not in INPUTS]
        functions = [each for each in code if hasattr(each, "name")]
        used = {name for each in functions for name in _names(each, ast.Load)}
        for each in reversed(code):
            if isinstance(each, ast.Assign | ast.AnnAssign) and used & _names(each, ast.Store):
                functions.append(each)
                used |= _names(each, ast.Load)
        ranges = frozenset(RANGE_END.findall(text))
        self._numbers = {pair for each in functions for pair in _numbers(each, False, ranges)}

    @cached_property
    def blocks(self) -> tuple[int, ...]:
        named = (n for n, is_block in self._numbers if is_block and n.bit_count() == 1)
        return tuple(sorted(n for n in named if LEAST <= n <= LARGEST_BLOCK))

    def written_sizes(self, plan: Plan, sizes: list[int]) -> tuple[int, ...]:
        """The task's sizes that it spells out, alone or as a factor of a tensor's count."""
        written = {number for number, is_block in self._numbers if not is_block}
        changed = {old for old, new in zip(sizes, plan.values, strict=True) if old != new}
        found = written & changed
        for old, new in _extents(plan):
            if old != new and old in written and old not in changed:
                found |= {size for size in changed if old % size == 0} or changed
        return tuple(sorted(found))

    def lost_block(self, plan: Plan) -> int | None:
        """One that divides a tensor at the original sizes, and not at these."""
        lost = (n for old, new in _extents(plan) for n in self.blocks if new % n and not old % n)
        return next(lost, None)

    def is_unmasked(self, line: int) -> bool:
        calls = (each for each in ast.walk(self._tree) if isinstance(each, ast.Call))
        here = (each for each in calls if each.lineno <= line <= (each.end_lineno or 0))
        return any(_lacks_a_mask(each) for each in here)

    def refuses_at(self, line: int) -> bool:
        checks = (x for x in ast.walk(self._tree) if isinstance(x, ast.Assert | ast.Raise))
        return any(each.lineno <= line <= (each.end_lineno or 0) for each in checks)

    @cached_property
    def counts_whole_blocks(self) -> bool:
        """It divides by a block's size, and does not round up."""
        return any(
            isinstance(each, ast.BinOp)
            and isinstance(each.op, ast.FloorDiv)
            and (_BLOCK.search(divisor := ast.unparse(each.right)) or divisor.isdigit())
            and (number_of(each.right) in (None, *self.blocks))
            and not isinstance(each.left, ast.BinOp) | (divisor in ast.unparse(each.left))
            for each in ast.walk(self._tree)
        )


def _lacks_a_mask(call: ast.Call) -> bool:
    if not _ACCESS.search(name := ast.unparse(call.func)):
        return False
    masked = any(each.arg in ("mask", "boundary_check") for each in call.keywords)
    return not masked and len(call.args) <= (1 if name.endswith("load") else 2)


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, use)}


def _numbers(node: ast.AST, is_block: bool, ranges: frozenset[str]) -> Iterator[tuple[int, bool]]:
    """Each with whether it stands under the name of a block, or of a range's end."""
    value = getattr(node, "value", None)
    number = int(value) if type(value) is float and value.is_integer() else number_of(node)
    if number is not None and number >= LEAST:
        yield number, is_block
    for name, child in _children(node):
        named = is_block or name in ranges or bool(_BLOCK.search(name))
        if number is None or not named:
            yield from _numbers(child, named, ranges)


def _children(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    name = ""
    match node:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            name = ast.unparse(target)
        case ast.keyword(arg=str(arg)):
            name = arg
        case ast.Call() if ast.unparse(node.func).endswith(("cdiv", "Config", "autotune")):
            name = "block"
        case ast.Dict():
            yield from (
                (ast.unparse(k or v), v) for k, v in zip(node.keys, node.values, strict=True)
            )
            return
        case ast.arguments():
            defaults = zip(reversed(node.args), reversed(node.defaults), strict=False)
            yield from ((parameter.arg, value) for parameter, value in defaults)
            return
    yield from ((name, child) for child in ast.iter_child_nodes(node))


def _extents(plan: Plan) -> set[tuple[int, int]]:
    """Each run of a tensor's dimensions, multiplied: at the original sizes, and at the plan's."""

    def runs(shapes: Shapes) -> list[int]:
        spans = ((s, a, b) for s in shapes for b in range(len(s) + 1) for a in range(b))
        return [math.prod(shape[start:stop]) for shape, start, stop in spans]

    return set(zip(runs(plan.original), runs(plan.shapes), strict=False))
