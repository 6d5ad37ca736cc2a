"""Where the CPU may round otherwise than a GPU, and which differences that explains.

Each storage remembers the loosest kind of arithmetic that torch did to make its values. What a
kernel writes has none: the executor answers for that.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

import torch

from passblame_runner.standin.memory import holder_of

# Copies and single sums or products are the same everywhere. A math function may be off in its own
# last places. A sum may be off in the last places of its terms, however small its result.
EXACT, ROUNDED, SUMMED = range(3)

# How far two right results may lie apart, in epsilons of their type: any one pair of values, and
# the root mean square of all. 16-bit sums are made in fp32, so only an occasional last place
# differs. In fp32 itself, the order of a long sum shows.
LIMITS = {torch.bfloat16: (2, 0.125), torch.float16: (2, 0.125), torch.float32: (32, 4)}

# Both are arbitrary. Cancellation leaves an error of at most so many times that of the other
# values, and a result that chance would make as small this often.
_SPREAD, _CHANCE = 8, 1e-3

_ROUNDS = re.compile(
    r"(special_)?(exp(2|m1|it)?|log(2|10|1p|it|addexp)?|a?(sin|cos|tan)h?|atan2|erf\w*|\w*gamma)"
    r"|r?(true_?)?div(ide)?|r?pow|rsqrt|reciprocal|hypot|xlogy|(log_?)?sigmoid|silu|mish|[cs]?elu"
    r"|glu|soft(plus|max|min)|(cum)?prod|(linalg_vector_|rms_)?norm|normalize|var|std"
)
_SUMS = re.compile(
    r"(nan|cum)?sum|(nan)?mean|(var|std)_mean|\w*mm|r?matmul|\w*mv|\w*dot|inner|einsum|(bi)?linear"
    r"|conv\w+|\w+_norm|\w+_loss|\w*cross_entropy\w*|kl_div|log_softmax|log(cum)?sumexp|gelu|lerp"
    r"|addc(mul|div)|\w*attention\w*|(linalg|fft)_\w+|\w*avg_pool\w+|interpolate|grid_sample|c?dist"
    r"|(index|scatter)_(add|reduce)|embedding_bag|cosine_similarity|trace|lstm\w*|gru\w*|rnn_\w+"
)
_ADDS = re.compile(r"add|r?sub|subtract")
_READS_NO_VALUES = re.compile(r"\w+_like|new_(empty\w*|zeros|ones)")


@functools.cache
def _effect(name: str, on_device: bool) -> tuple[int, int, int]:
    """The kind of a call's result, by the loosest kind among its inputs."""
    name = name.strip("_")
    if _READS_NO_VALUES.fullmatch(name):
        return EXACT, EXACT, EXACT
    if on_device and _ROUNDS.fullmatch(name):
        return ROUNDED, ROUNDED, SUMMED
    if on_device and _SUMS.fullmatch(name):
        return SUMMED, SUMMED, SUMMED
    return EXACT, (SUMMED if _ADDS.fullmatch(name) else ROUNDED), SUMMED


def hand_on(name: str, on_device: bool, sources: Iterable[Any], holder: Any) -> None:
    """Note that a call has written to this storage what it computed from those."""
    loosest = EXACT
    for source in sources:
        if source._standin_rounding > loosest:
            loosest = source._standin_rounding
    if (kind := _effect(name, on_device)[loosest]) > holder._standin_rounding:
        holder._standin_rounding = kind


def explains(a: Any, b: Any) -> bool:
    """Whether these differ, and only as the arithmetic behind them may differ on a GPU."""
    kind = max(holder_of(a)._standin_rounding, holder_of(b)._standin_rounding)
    with torch._C.DisableTorchFunction():
        if kind == EXACT or a.dtype not in LIMITS or (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        dtype = _type_of_results(a, b)
        each, overall = (limit * torch.finfo(dtype).eps for limit in LIMITS[dtype])
        smallest = torch.finfo(dtype).smallest_normal  # below it, the places grow no finer
        a, b = a.detach().float().flatten(), b.detach().float().flatten()
        finite = a.isfinite() & b.isfinite()
        if not (finite | (a == b) | (a.isnan() & b.isnan())).all():
            return False
        a, b = a[finite], b[finite]
        error, size = (a - b).abs(), torch.minimum(a.abs(), b.abs()).clamp(min=smallest)
        if not error.any():
            return False
        beyond = error > each * size
        if kind == SUMMED:
            typical = size.median()
            if beyond.any() and not _cancelled(error, size, beyond, typical, smallest):
                return False
            size = size + typical
        elif beyond.any():
            return False
        return bool((error / size).square().mean().sqrt() <= overall)


def _type_of_results(a: Any, b: Any) -> Any:
    """Tests widen two 16-bit results just to compare them."""
    narrow, other = (holder_of(each)._standin_widened_from for each in (a, b))
    if narrow is None or narrow is not other:
        return a.dtype
    unchanged = (((each.to(narrow) == each) | each.isnan()).all() for each in (a, b))
    return narrow if all(unchanged) else a.dtype


def _cancelled(error: Any, size: Any, beyond: Any, typical: Any, smallest: float) -> bool:
    """Whether the values that are `beyond` their own rounding look like sums that came out small.

    The terms are gone, so the other values speak for them. Every sum is made in fp32.
    """
    # A sum is zero by chance about once in 1 / epsilon. Any more zeros come of a flush.
    by_chance = size.numel() * torch.finfo(torch.float32).eps
    if beyond.all() or (size[beyond] <= smallest).sum() > by_chance:
        return False
    size = size.where(size > smallest, error)
    ceiling = LIMITS[torch.float32][0] * torch.finfo(torch.float32).eps * typical
    if error[beyond].max() > min(ceiling, _SPREAD * error[~beyond].max()):
        return False
    # Of n sums, about n * t come out below t times the typical one. Many more are small by design.
    expected = size[beyond].sort().values / typical * size.numel()
    found = torch.arange(1, expected.numel() + 1)
    return bool((3 * expected >= found * _CHANCE ** (1 / found)).all())
