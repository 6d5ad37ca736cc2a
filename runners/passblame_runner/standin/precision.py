"""Makes torch's operators round as they do on a GPU, and adds those that only a GPU has.

CUDA kernels compute on 16-bit floats in fp32 and round once. Some CPU kernels round partial sums
too, and their 16-bit matrix products are many times slower than fp32's.

The kernels here sit at the `BackendSelect` key, which every call passes just before the CPU's own
kernel, so they also serve backward formulas. They serve CPU tensors as well.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from passblame_runner.standin import comparisons, library
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import is_device
from passblame_runner.standin.mode import (
    Args,
    Function,
    Kwargs,
    call,
    current,
    name_of,
    rule,
)

KEY = torch._C.DispatchKey.BackendSelect
_HALVES = (torch.float16, torch.bfloat16)
_INTEGERS = {torch.int8: "Char", torch.int16: "Short", torch.int32: "Int", torch.int64: "Long"}
_MATRIX_OPS = {"aten::mm", "aten::bmm", "aten::matmul"}

# Every result of these is rounded back to the inputs' type.
_PRODUCTS = """
    mm bmm addmm baddbmm addbmm mv addmv dot mm.out bmm.out addmm.out baddbmm.out addmm_ baddbmm_
    convolution
"""
_IN_FP32 = """
    convolution_backward embedding_dense_backward
    nll_loss_forward nll_loss2d_forward native_layer_norm_backward native_group_norm_backward
    _softmax_backward_data _log_softmax_backward_data
    _scaled_dot_product_flash_attention_for_cpu_backward native_group_norm
    upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d
"""
# These also return statistics, which stay in fp32.
_FIRST_IN_FP32 = "native_layer_norm _scaled_dot_product_flash_attention_for_cpu"

# Where the two matrices are, in the products that cuBLAS may make in TF32.
_FIRST_MATRIX = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "addbmm": 1}

_libraries: list[Any] = []  # a library's kernels last only as long as it does


def _widen(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in _HALVES:
        return torch.float32
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _HALVES else value


def _in_fp32(name: str, rounded: int | None) -> Callable[..., Any]:
    op, in_place, is_product = _find(name), name.endswith("_"), name in _PRODUCTS.split()

    def kernel(keys: Any, args: Args, kwargs: Kwargs) -> Any:
        dtype = args[-1] if isinstance(args[-1], torch.dtype) else args[0].dtype
        # Mixed types are for the CPU's kernel to refuse, as CUDA's would.
        if dtype not in _HALVES or (is_product and not _all_of(dtype, args)):
            return op.redispatch(keys, *args, **kwargs)
        wide = {key: _widen(value) for key, value in kwargs.items()}
        result = op.redispatch(keys, *map(_widen, args), **wide)
        if in_place:
            return args[0].copy_(result)
        if "out" in kwargs:
            return kwargs["out"].resize_(result.shape).copy_(result)
        if isinstance(result, torch.Tensor):
            return result.to(dtype)
        narrow = [None if item is None else item.to(dtype) for item in result[:rounded]]
        return (*narrow, *result[len(narrow) :])

    return kernel


def _all_of(dtype: Any, args: Args) -> bool:
    return all(value.dtype == dtype for value in args if isinstance(value, torch.Tensor))


def _allows_tf32() -> bool:
    settings = torch.backends.cuda.matmul
    # Once a suite has set the newer of the two, reading the older raises.
    newer = getattr(settings, "fp32_precision", None)
    return bool(settings.allow_tf32 if newer is None else newer == "tf32")


def _as_cublas_reads(first: int, args: Args) -> Args:
    """It rounds to TF32, ties to even, where Triton truncates. It has other kernels for vectors."""
    a, b = args[first : first + 2]
    if not (a.dtype == b.dtype == torch.float32 and _allows_tf32()):
        return args
    if 1 in (*a.shape[-2:-1], *b.shape[-1:]):
        return args
    bits = (m.view(torch.int32) for m in (a, b))
    nearest = ((n + 0xFFF + (n >> 13 & 1) & -(1 << 13)).view(torch.float32) for n in bits)
    rounded = (m.where(m.isnan(), near) for m, near in zip((a, b), nearest, strict=True))
    return (*args[:first], *rounded, *args[first + 2 :])


def _softmax(op: Any) -> Callable[..., Any]:
    def kernel(keys: Any, args: Args, kwargs: Kwargs) -> Any:
        values, axis, half_to_float = args
        result = op.redispatch(keys, _widen(values), axis, False)
        return result if half_to_float else result.to(values.dtype)

    return kernel


def _gelu(op: Any) -> Callable[..., Any]:
    """The tanh form and its gradient, in the order of CUDA's kernel, which Triton kernels copy.

    `1 + tanh` cancels, so the CPU's other order moves many 16-bit results by a place.
    """
    beta, kappa = math.sqrt(2 / math.pi), 0.044715

    def kernel(keys: Any, args: Args, kwargs: Kwargs) -> Any:
        dtype = args[-1].dtype
        if dtype not in _HALVES or kwargs.get("approximate") != "tanh":
            return op.redispatch(keys, *args, **kwargs)
        *gradient, x = map(_widen, args)
        square = x * x
        tanh = (beta * (x + kappa * (square * x))).double().tanh_().float()
        if not gradient:
            return (0.5 * x * (1 + tanh)).to(dtype)
        inner = beta * (1 + 3 * kappa * square)
        return (gradient[0] * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * inner)).to(dtype)

    return kernel


def _with_out_dtype(packet: Any) -> Callable[..., Any]:
    def kernel(keys: Any, args: Args, kwargs: Kwargs) -> Any:
        *operands, dtype = args
        factors = {key: value for key, value in kwargs.items() if key != "out"}
        return _deliver(packet.default(*map(_widen, operands), **factors).to(dtype), kwargs)

    return kernel


def _deliver(result: Any, kwargs: Kwargs) -> Any:
    return kwargs["out"].resize_(result.shape).copy_(result) if "out" in kwargs else result


def _dequantize(values: Any, scale: Any) -> Any:
    """Apply a scale per tensor, row, column or block."""
    if scale.dtype is not torch.float32 or values.dtype.itemsize != 1 or "x2" in str(values.dtype):
        raise Unsupported("it calls _scaled_mm with a microscaling format")
    if scale.numel() > 1:
        for axis, extent in enumerate(values.shape):
            if scale.shape[axis] not in (1, extent):
                scale = scale.repeat_interleave(128, axis).narrow(axis, 0, extent)
    return values.float() * scale


def _scaled_mm(keys: Any, args: Args, kwargs: Kwargs) -> Any:
    a, b, scale_a, scale_b = args[:4]
    bias, _, dtype = (*args[4:], None, None, None)[:3]  # trailing defaults are left off
    return _deliver(_scaled_product(a, b, scale_a, scale_b, bias, dtype), kwargs)


def _scaled_mm_v2(keys: Any, args: Args, kwargs: Kwargs) -> Any:
    """The same, but a recipe says how each scale is laid out."""
    a, b, (scale_a, *_), (recipe_a, *_), _, (scale_b, *_), (recipe_b, *_), _, bias, dtype = args[
        :10
    ]
    recipes = torch.nn.functional.ScalingType
    if recipe_a == recipes.BlockWise128x128.value:
        scale_a = scale_a.T
    if recipe_b == recipes.BlockWise1x128.value:
        scale_b = scale_b.T
    return _deliver(_scaled_product(a, b, scale_a, scale_b, bias, dtype), kwargs)


def _scaled_product(a: Any, b: Any, scale_a: Any, scale_b: Any, bias: Any, dtype: Any) -> Any:
    result = _dequantize(a, scale_a) @ _dequantize(b, scale_b)
    if bias is not None:
        result += bias
    dtype = dtype or a.dtype
    if dtype.itemsize == 1:  # cuBLAS saturates
        result.clamp_(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return result.to(dtype)


def _int_mm(keys: Any, args: Args, kwargs: Kwargs) -> Any:
    return _deliver((args[0].double() @ args[1].double()).long().int(), kwargs)


@rule("add", "add_", "sub", "sub_", "rsub", "__rsub__")
def _add(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """CUDA keeps a number that is added, or `alpha`, in fp32. The CPU rounds it first."""
    comparisons.note_difference(name_of(func), args)
    if len(args) != 2 or not isinstance(first := args[0], torch.Tensor):
        return call(func, args, kwargs)
    if (
        not (isinstance(args[1], float) or "alpha" in kwargs)
        or first.dtype not in _HALVES
        or getattr(args[1], "dtype", first.dtype) != first.dtype
        or "out" in kwargs
        or _is_replaced(name_of(func))
    ):
        return call(func, args, kwargs)

    @functools.wraps(func)
    def widened(first: Any, second: Any, **kwargs: Any) -> Any:
        result = func(first.float(), _widen(second), **kwargs)
        return first.copy_(result) if name_of(func) in ("add_", "sub_") else result.to(first.dtype)

    return call(widened, args, kwargs)


@rule("div", "div_", "divide", "divide_", "true_divide", "true_divide_", "__idiv__")
def _divide(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """CUDA multiplies by a number's reciprocal, and so gets the very bits of a kernel's `/`."""
    if (
        len(args) != 2
        or any(value is not None for value in kwargs.values())
        or type(args[0]) not in (torch.Tensor, torch.nn.Parameter)
        or args[0].dtype not in (*_HALVES, torch.float32)
        or type(args[1]) not in (int, float)
        or not 2.0**-126 <= abs(args[1]) <= 2.0**126
        or not is_device(args[0])
        or _is_replaced("div")
    ):
        return call(func, args, kwargs)

    @functools.wraps(func)
    def by_reciprocal(first: Any, number: float, **_: Any) -> Any:
        reciprocal = float(np.float32(1) / np.float32(number))
        return first.mul_(reciprocal) if name_of(func).endswith("_") else first.mul(reciprocal)

    return call(by_reciprocal, args, kwargs)


@rule("mm", "bmm", "matmul")
def _product(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """CUDA multiplies no matrices of integers, unless a library brings a kernel for it."""
    result = call(func, args, kwargs)
    kind = _INTEGERS.get(getattr(result, "dtype", None))
    if kind and is_device(result) and result.dim() > 1 and not library.replaced & _MATRIX_OPS:
        raise NotImplementedError(f"\"addmm_cuda\" not implemented for '{kind}'")
    return result


def _is_replaced(name: str) -> bool:
    """Whether a library has its own kernel for this operator, which must get the real type."""
    qualified = f"aten::{name.removeprefix('__').removesuffix('__')}.Tensor"
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(qualified, KEY))


def attend(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Attention, also where the test has allowed only backends that the CPU lacks."""
    allowed = torch.backends.cuda.math_sdp_enabled()
    torch.backends.cuda.enable_math_sdp(True)
    try:
        return call(func, args, kwargs)
    finally:
        torch.backends.cuda.enable_math_sdp(allowed)


def _find(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)


def _register(name: str, kernel: Callable[..., Any]) -> None:
    first_matrix = _FIRST_MATRIX.get(name.partition(".")[0].rstrip("_"))

    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        outer, current.hosts = current.hosts, None
        try:
            with torch._C.DisableTorchFunction():
                if keys.has(torch._C.DispatchKey.Meta):
                    return _find(name).redispatch(keys.remove(KEY), *args, **kwargs)
                if first_matrix is not None and outer is not None:
                    args = _as_cublas_reads(first_matrix, args)
                return kernel(keys.remove(KEY), args, kwargs)
        finally:
            current.hosts = outer

    if _find(name) is not None:
        _libraries[0].m.impl(name, KEY.name, run, True)


def install() -> None:
    _libraries.append(torch.library.Library("aten", "IMPL"))
    for names, rounded in ((_PRODUCTS + _IN_FP32, None), (_FIRST_IN_FP32, 1)):
        for name in names.split():
            _register(name, _in_fp32(name, rounded))
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        for overload in ("dtype", "dtype_out"):
            _register(f"{name}.{overload}", _with_out_dtype(getattr(torch.ops.aten, name)))
    for name in ("_softmax", "_log_softmax"):
        _register(name, _softmax(_find(name)))
    for name in ("gelu", "gelu_backward"):
        _register(name, _gelu(_find(name)))
    for overload in ("", ".out"):
        _register(f"_scaled_mm{overload}", _scaled_mm)
        _register(f"_scaled_mm_v2{overload}", _scaled_mm_v2)
        _register(f"_int_mm{overload}", _int_mm)
