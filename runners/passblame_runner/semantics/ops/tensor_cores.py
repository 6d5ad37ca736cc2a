"""`a @ b + c` with the losses of NVIDIA's tensor cores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from passblame_runner.semantics.formats import FORMATS, Array, Format, to_tf32
from passblame_runner.semantics.nodes import Node

TF32, TF32X3, IEEE, BF16X3, BF16X6 = range(5)  # the values of `inputPrecision`

_EXPONENT = np.uint32(0x7F800000)
_STEP_BITS = 256  # of each row, which one instruction takes
_FP8_STEP = _STEP_BITS // 8
_FP8_SUM_BITS = 13  # after the point
_CACHED = 1 << 18  # products at a time


@dataclass(frozen=True)
class Lossy:
    multiply: Callable[[Array, Array, Array], Array]
    cost: float  # for each product, beyond that of an exact one


def lossy(node: Node) -> Lossy | None:
    """None for a dot that is about as good as one in float32."""
    operand, result = node.operands[0].element, node.result.element
    if result.is_narrow:
        return Lossy(partial(_narrow_sum, result, _STEP_BITS // operand.bits), 0.15)
    if operand.name == "f32":
        return _BY_PRECISION.get(node.integer("inputPrecision", IEEE))
    # The frontend allows imprecise terms by default on sm_90 alone. A dot that `wgmma` cannot take
    # is widened to 16 bits there.
    terms, (*batch, rows, columns) = node.integer("maxNumImpreciseAcc", 0), node.result.shape
    fits = not batch and rows % 64 == 0 and columns % 8 == 0
    if operand.is_float and operand.bits == 8 and terms >= _FP8_STEP and fits:
        return Lossy(partial(_fp8_sum, operand, node.operands[1].element, terms), 1.0)
    return None


def matmul(a: Array, b: Array) -> Array:
    # numpy hands a matrix to BLAS only if one of its axes is contiguous.
    a, b = (m if _suits_blas(m) else np.ascontiguousarray(m) for m in (a, b))
    return a @ b


def _suits_blas(matrix: Array) -> bool:
    rows, columns = matrix.shape[-2:]
    return matrix.strides[-2:] in (
        (columns * matrix.itemsize, matrix.itemsize),
        (matrix.itemsize, rows * matrix.itemsize),
    )


def _cut(values: Array, bits: int = 10) -> Array:
    """With only so many bits after the point: by default, TF32's."""
    return (values.view(np.int32) & -(1 << 23 - bits)).view(np.float32)


def _nearest_tf32(values: Array) -> Array:
    return np.where(np.isfinite(values), to_tf32(values, "rna").view(np.float32), values)


def _in_two_parts(
    high: Callable[[Array], Array], low: Callable[[Array], Array], a: Array, b: Array, c: Array
) -> Array:
    """Three products of narrow parts. That of the two low parts is left out."""
    a_high, b_high = high(a), high(b)
    small = matmul(low(a - a_high), b_high) + matmul(a_high, low(b - b_high))
    small[np.isnan(small)] = 0  # an infinity has no low part
    return small + matmul(a_high, b_high) + c  # type: ignore[no-any-return]


_BY_PRECISION = {
    TF32: Lossy(lambda a, b, c: matmul(_cut(a), _cut(b)) + c, 0),
    TF32X3: Lossy(partial(_in_two_parts, _nearest_tf32, _cut), 0.1),
    BF16X3: Lossy(partial(_in_two_parts, FORMATS["bf16"].round, FORMATS["bf16"].round), 0.1),
}


def _narrow_sum(format: Format, step: int, a: Array, b: Array, c: Array) -> Array:
    """The accumulator is rounded after each instruction."""
    for k in range(0, a.shape[-1], step):
        c = format.round(matmul(a[..., k : k + step], b[..., k : k + step, :]) + c)
    return c


def _fp8_sum(a_format: Format, b_format: Format, terms: int, a: Array, b: Array, c: Array) -> Array:
    """On Hopper. After so many `terms`, the imprecise sum is added to one in float32."""
    depth, shape = a.shape[-1], (max(len(a), len(b), len(c)), a.shape[1], b.shape[2])
    # The shared axis goes first, so that sums along it are sums of whole arrays.
    a, b = np.moveaxis(a, 2, 0)[..., None], np.moveaxis(b, 1, 0)[:, :, None]
    factors = [
        np.broadcast_to(np.ascontiguousarray(m), (depth, *shape))
        for m in (a, b, _power_of_two(a, a_format), _power_of_two(b, b_format))
    ]
    result = np.broadcast_to(c, shape).copy()
    rows = max(1, _CACHED // (_FP8_STEP * shape[2]))
    for instance in range(shape[0]):
        for row in range(0, shape[1], rows):
            total = result[instance, row : row + rows]
            tile = [m[:, instance, row : row + rows] for m in factors]
            if terms > depth:
                total[:] = _fp8_steps(tile, total)
                continue
            span = -(-terms // _FP8_STEP) * _FP8_STEP
            for k in range(0, depth, span):
                total += _fp8_steps([m[k : k + span] for m in tile], np.zeros_like(total))
    return result


def _fp8_steps(factors: list[Array], total: Array) -> Array:
    """Each instruction lines its terms up with the largest, and drops the bits that fall off."""
    for k in range(0, len(factors[0]), _FP8_STEP):
        a, b, a_power, b_power = (m[k : k + _FP8_STEP] for m in factors)
        largest = np.maximum((a_power * b_power).max(0), _power_of_two(total, FORMATS["f32"]))
        place = np.clip(largest, 2.0**-100, 2.0**127) * np.float32(2.0**-_FP8_SUM_BITS)
        products = a * b
        products *= 1 / place
        places = np.trunc(products, out=products).sum(0) + np.trunc(total / place)
        total = _cut(places * place, _FP8_SUM_BITS)
    return total


def _power_of_two(values: Array, format: Format) -> Array:
    """What the exponent of each stands for. A zero has none."""
    power = (values.view(np.uint32) & _EXPONENT).view(np.float32)
    return np.where(values == 0, power, np.maximum(power, 2.0 ** (1 - format.bias)))
