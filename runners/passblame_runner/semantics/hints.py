"""Checks what `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy` promise."""

import re

import numpy as np

from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Pointer, Value, spread

_HINTS = {
    "tt.divisibility": "multiple_of",
    "tt.contiguity": "max_contiguous",
    "tt.constancy": "max_constancy",
}


def _holds(hint: str, values: Array, size: int, unit: int) -> bool:
    """Along the last axis, where consecutive values are `unit` apart."""
    steps = np.diff(values)
    if hint == "multiple_of":  # speaks of the first value of each consecutive run
        starts = values[..., 1:][steps != unit]
        return not (values[..., 0] % size).any() and not (starts % size).any()
    within = steps[..., np.arange(1, values.shape[-1]) % size != 0]
    return bool((within == (unit if hint == "max_contiguous" else 0)).all())


def checked(node: Node, meaning: Meaning) -> Meaning:
    """The op's meaning, with a check of the hints that it carries."""
    claims = [
        (hint, [int(n) for n in re.findall(r"\d+", node.op.attributes[name].split(":")[0])])
        for name, hint in _HINTS.items()
        if name in node.op.attributes
    ]
    if not claims or len(node.outputs) != 1 or node.result.handle:
        return meaning
    kind = node.result
    unit = kind.element.width if kind.pointer else 1

    def run(frame: Frame, *operands: Value) -> Value:
        result = meaning(frame, *operands)
        if not frame.machine.thorough or frame.cause(node.op, "") in frame.machine.faults:
            return result
        value, _ = frame.split(result)
        values = spread(dense(value.address if isinstance(value, Pointer) else value), kind.shape)
        if values.dtype.kind != "i":
            return result
        values = values.astype(np.int64).reshape(len(values), *(kind.shape or (1,)))
        for hint, sizes in claims:
            for axis, size in enumerate(np.resize(sizes, values.ndim - 1).tolist(), start=1):
                if size > 1 and not _holds(hint, np.moveaxis(values, axis, -1), size, unit):
                    cause = frame.cause(node.op, f"claims `tl.{hint}` {size}, which is false")
                    frame.machine.broken_hint = frame.machine.report(cause, certain=False)
        return result

    return run
