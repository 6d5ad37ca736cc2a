"""Ways to make a module smaller. An edit need not keep it valid: the compiler is asked after."""

import itertools
import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from functools import partial

from passblame_runner.semantics.ir.tree import Block, Module, Op

# An edit changes the module in place, given one of its ops and the block that holds it.
Edit = Callable[[Module, Block, Op], None]

TERMINATORS = re.compile(r"\.(yield|return|condition|br|cond_br)$")
EFFECTS = re.compile(r"atomic|async|call|wait|commit|acquire")
ELEMENT = re.compile(r"(?:tensor<(?:\d+x)*)?(i\d+|b?f\d+)(?:[,>].*)?")
COMBINING = ("tt.reduce", "tt.scan")
LOOP_BOUNDS = 3  # the operands of `scf.for` before its carried values


def placed_ops(module: Module) -> list[tuple[Block, Op]]:
    """Less those of combiners: an edited one depends on its order, and is wrong on any release."""
    whole = {id(inner) for op in module.walk() if op.name in COMBINING for inner in op.walk()}
    open_ops = (op for op in module.walk() if id(op) not in whole)
    blocks = (block for op in open_ops for region in op.regions for block in region)
    return [(block, op) for block in blocks for op in block.ops]


def edits_for(op: Op) -> Iterator[Edit]:
    """The boldest first."""
    if TERMINATORS.search(op.name) or op.name in ("tt.func", "arith.constant"):
        return
    if all(ELEMENT.fullmatch(kind) for kind in op.result_types):
        yield _to_constants
    if len(op.results) == 1:
        for at, kind in enumerate(op.operand_types):
            if kind == op.result_types[0]:
                yield partial(_to_operand, at)
    if op.name in ("scf.if", "scf.for"):
        for at, region in enumerate(op.regions):
            if region:
                yield partial(_inline, at)
        for at in reversed(range(len(op.results))):
            yield partial(_drop_result, at)


def remove_dead(module: Module) -> None:
    uses = Counter(name for op in module.walk() for name in op.operands)
    removed = True
    while removed:
        removed = False
        for block, op in reversed(placed_ops(module)):
            if op.results and not any(uses[name] for name in op.results) and _is_pure(op):
                block.ops.remove(op)
                uses.subtract(name for inner in op.walk() for name in inner.operands)
                removed = True
                if op.regions:  # the rest of this list may lie inside it
                    break


def tidy(module: Module) -> None:
    """Drop locations, and give every value a name of its own: sibling regions reuse them."""
    module.aliases = {k: v for k, v in module.aliases.items() if not v.startswith("loc(")}
    numbers = itertools.count()

    def rename(op: Op, names: "ChainMap[str, str]") -> None:
        op.location = ""
        op.operands = [names.get(name, name) for name in op.operands]
        for region in op.regions:
            inner = names.new_child()
            for block in region:
                for argument in block.arguments:
                    inner[argument.name] = f"%v{next(numbers)}"
                    argument.name, argument.location = inner[argument.name], ""
                for child in block.ops:
                    new = _result_names(f"%v{next(numbers)}", len(child.results))
                    inner.update(zip(child.results, new, strict=True))
                    child.results = new
            for block in region:
                for child in block.ops:
                    rename(child, inner)

    rename(module.root, ChainMap())


def _result_names(base: str, count: int) -> list[str]:
    return [base] if count == 1 else [f"{base}#{at}" for at in range(count)]


def _is_pure(op: Op) -> bool:
    return all(
        TERMINATORS.search(inner.name) or (inner.results and not EFFECTS.search(inner.name))
        for inner in op.walk()
    )


def _substitute(module: Module, names: dict[str, str]) -> None:
    for op in module.walk():
        op.operands = [names.get(name, name) for name in op.operands]


def _constant(name: str, kind: str) -> Op:
    found = ELEMENT.fullmatch(kind)
    value = "true" if found and found[1] == "i1" else "1" if found and found[1][0] == "i" else "1.0"
    if kind.startswith("tensor"):
        value = f"dense<{value}>"
    text = value if kind == "i1" else f"{value} : {kind}"
    return Op("arith.constant", [name], result_types=[kind], properties={"value": text})


def _to_constants(module: Module, block: Block, op: Op) -> None:
    """For an op with no results, this deletes it."""
    names = {name: name.replace("#", "_") for name in op.results}
    at = block.ops.index(op)
    block.ops[at : at + 1] = map(_constant, names.values(), op.result_types)
    _substitute(module, names)


def _to_operand(at: int, module: Module, block: Block, op: Op) -> None:
    block.ops.remove(op)
    _substitute(module, {op.results[0]: op.operands[at]})


def _inline(region: int, module: Module, block: Block, op: Op) -> None:
    """One branch of an `if`, or the first round of a loop."""
    body = op.regions[region][0]
    at = block.ops.index(op)
    block.ops[at : at + 1] = body.ops[:-1]
    entering = op.operands[:1] + op.operands[LOOP_BOUNDS:]
    names = dict(zip((argument.name for argument in body.arguments), entering, strict=False))
    yielded = [names.get(name, name) for name in body.ops[-1].operands]
    _substitute(module, names | dict(zip(op.results, yielded, strict=True)))


def _drop_result(at: int, module: Module, block: Block, op: Op) -> None:
    """A loop's carried value keeps its first value. An `if`'s result becomes a constant."""
    old, names = op.results, {}
    if op.name == "scf.for":
        del op.operand_types[LOOP_BOUNDS + at]
        first = op.operands.pop(LOOP_BOUNDS + at)
        names = {op.regions[0][0].arguments.pop(1 + at).name: first, old[at]: first}
    else:
        names[old[at]] = old[at].replace("#", "_") + "_gone"
        block.ops.insert(block.ops.index(op), _constant(names[old[at]], op.result_types[at]))
    for region in op.regions:
        del region[0].ops[-1].operands[at], region[0].ops[-1].operand_types[at]
    del op.result_types[at]
    op.results = _result_names(old[0].split("#")[0], len(old) - 1)
    _substitute(module, names | dict(zip(old[:at] + old[at + 1 :], op.results, strict=True)))
