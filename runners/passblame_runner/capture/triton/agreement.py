"""Whether two autotune configs gave about the same results. It nominates; the test convicts."""

import numpy as np
from numpy.typing import NDArray

from passblame_runner.semantics.model import Tensor

# Against the largest value, and wide enough for another order of summing.
TOLERANCES = {"f64": 1e-9, "f32": 1e-3, "f16": 1e-2, "bf16": 4e-2}


def differing_tensor(ours: list[Tensor], theirs: list[Tensor]) -> str | None:
    by_name = {tensor.name: tensor for tensor in theirs}
    for tensor in ours:
        other = by_name.get(tensor.name)
        if other and other.storage.data.size == tensor.storage.data.size and _differ(tensor, other):
            return tensor.name
    return None


def _differ(one: Tensor, other: Tensor) -> bool:
    if np.array_equal(one.storage.data, other.storage.data):
        return False
    if one.dtype not in TOLERANCES:
        return True
    with np.errstate(all="ignore"):
        a, b = _values(one), _values(other)
        largest = np.abs(a[np.isfinite(a)]).max(initial=0.0)
        return not np.allclose(a, b, rtol=0, atol=TOLERANCES[one.dtype] * largest, equal_nan=True)


def _values(tensor: Tensor) -> NDArray[np.float64]:
    size = int(tensor.dtype.lstrip("bf")) // 8
    data = tensor.storage.data[: tensor.storage.data.size // size * size]
    if tensor.dtype == "bf16":
        return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    return data.view(f"f{size}").astype(np.float64)
