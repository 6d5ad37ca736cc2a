"""The table of ops, and the wrapper that makes a numpy function an elementwise op."""

from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.affine import Affine, dense
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.hardware import Accuracy, flushed
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked

Builder = Callable[[Node], Meaning]
BUILDERS: dict[str, Builder] = {}
_PURE: set[str] = set()


def op(*names: str, pure: bool = True) -> Callable[[Builder], Builder]:
    """Enters a builder. A pure op whose results are unused is not executed."""

    def enter(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        if pure:
            _PURE.update(names)
        return builder

    return enter


def is_pure(op: Op) -> bool:
    return op.name in _PURE and op.properties.get("pure") != "false"


def unsupported(name: str) -> NoReturn:
    raise NotJudged(f"unsupported: {name}", (name,))


def nothing(*_: Value) -> None:
    return None


def elementwise(
    node: Node,
    function: Callable[..., Array],
    *,
    cost: float = 0.3,
    ulps: float = 0,
    rule: bounds.Rule | None = None,
    formula: Callable[..., Value] | None = None,
    absorbing: int | None = None,
    undefined: tuple[Callable[..., Array], Grade, str] | None = None,
    accuracy: Accuracy | None = None,
) -> Meaning:
    """An op that works on each element alone.

    `ulps` is how far it may round, and `rule` how it passes error bounds on (by default, a bound
    on an operand leaves none on the result). `formula` may answer for Affine operands. An operand
    that is surely `absorbing`, as 0 for `and`, makes the other one's mark irrelevant.
    `accuracy` is for what a GPU only approximates.
    """
    format = node.result.element
    if ulps and format.is_narrow:
        exact = function
        cost += 1.0

        def function(*operands: Array) -> Array:
            return format.round(exact(*operands))

    node.cost = cost * node.result.size

    def run(frame: Frame, *operands: Value) -> Value:
        for operand in operands:
            if type(operand) is not np.ndarray:
                return run_with_care(frame, operands)
        if undefined or ((ulps or accuracy) and frame.machine.bounding):
            return run_with_care(frame, operands)
        return function(*operands)

    def run_with_care(frame: Frame, operands: Sequence[Value]) -> Value:
        machine = frame.machine
        values, marks = zip(*map(frame.split, operands), strict=True)
        mark = worst(*marks)
        if mark is None and formula and any(type(value) is Affine for value in values):
            result = formula(*values)
            if result is not None:
                return result
        arrays = [dense(value) for value in values]
        result = function(*arrays)
        if accuracy and machine.on_device:
            marks = tuple(
                bounds.total(own, flushed(array)) if array.dtype == np.float32 else own
                for array, own in zip(arrays, marks, strict=True)
            )
            mark = worst(*marks)
        if machine.bounding and mark is not None:
            mark = rule(arrays, marks, result) if rule else bounds.anything(mark > 0)
        if absorbing is not None and mark is not None:
            for array, own in zip(arrays, marks, strict=True):
                sure = array == array.dtype.type(absorbing)
                mark = np.where(
                    sure if own is None else sure & (own == 0), mark.dtype.type(0), mark
                )
        if accuracy and machine.on_device and format.is_float:
            mark = bounds.total(mark, accuracy.error(arrays[-1], result, format))
        if ulps and machine.bounding:
            mark = bounds.rounding(result, format, ulps, mark)
        if undefined and (where := undefined[0](*arrays)).any():
            # A pass may exploit even what a GPU forgives: `x >> x` folds to zero.
            grade = Grade.UNDEFINED if machine.bounding else undefined[1]
            cause = frame.cause(node.op, undefined[2])
            mark = worst(mark, machine.mark(cause, grade, where))
            result = machine.refill(cause, format, where, result)
        return marked(result, mark)

    return run
