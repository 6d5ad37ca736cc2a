"""CUDA's autocast, with CUDA's lists of operators.

Torch's own kernels for it cast only real CUDA tensors, so they are replaced. Working in the
dispatcher, as they do, also reaches the operators that others are composed of.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

_KEY = torch._C.DispatchKey.AutocastCUDA
_CUDA = torch._C.DispatchKeySet(_KEY)
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)

_LOWER = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm
    chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
    scaled_dot_product_attention
"""
_FP32 = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus
    layer_norm native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity
    poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss
    smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss
    triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist pdist cdist renorm
    logsumexp upsample_nearest1d _upsample_nearest_exact1d upsample_nearest2d
    _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d
    _upsample_bicubic2d_aa norm
"""
_FP32_UNLESS_TOLD = """
    prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum
"""
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add
"""


def _eligible(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.dtype is not torch.float64
    )


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return [_cast(item, dtype) for item in value]
    return value.to(dtype) if _eligible(value) else value


def _in_dtype(dtype: Any, op: Any, args: Any, kwargs: Any) -> Any:
    return op(*_cast(args, dtype), **{key: _cast(value, dtype) for key, value in kwargs.items()})


def _lower(op: Any, args: Any, kwargs: Any) -> Any:
    return _in_dtype(torch.get_autocast_dtype("cuda"), op, args, kwargs)


def _fp32_unless_told(op: Any, args: Any, kwargs: Any) -> Any:
    told = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
    if told or not _eligible(args[0]):
        return op(*args, **kwargs)
    return op(*args, **{**kwargs, "dtype": torch.float32})


def _widest(op: Any, args: Any, kwargs: Any) -> Any:
    wide = any(_eligible(value) and value.dtype is torch.float32 for value in args)
    return _in_dtype(torch.float32 if wide else torch.get_autocast_dtype("cuda"), op, args, kwargs)


def _kernel(policy: Callable[..., Any], op: Any) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(_CUDA), torch._C.DisableTorchFunctionSubclass():
            return policy(op, args, kwargs)

    return kernel


@functools.cache
def _register() -> Any:
    """Replace the kernels, once a test uses autocast. The library must stay alive."""
    library = torch.library.Library("aten", "IMPL")
    policies: dict[str, Callable[..., Any]] = {
        _LOWER: _lower,
        _FP32: functools.partial(_in_dtype, torch.float32),
        _FP32_UNLESS_TOLD: _fp32_unless_told,
        _WIDEST: _widest,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is being overridden
        for names, policy in policies.items():
            for packet in (getattr(torch.ops.aten, name) for name in names.split()):
                for op in (getattr(packet, overload) for overload in packet.overloads()):
                    # The lists vary a little by release, and this torch knows its own.
                    if _autocasts(op):
                        library.m.impl(op.name(), _KEY.name, _kernel(policy, op), False)
    return library


def _autocasts(op: Any) -> bool:
    name = op.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, _KEY)
    )


@contextlib.contextmanager
def only_for(device: bool) -> Iterator[None]:
    """Let one call feel the autocast of the device that it is on, and not the other's."""
    if not device:
        with torch._C._ExcludeDispatchKeyGuard(_CUDA):
            yield
        return
    if torch.is_autocast_enabled("cuda"):
        _register()
    with torch._C._ExcludeDispatchKeyGuard(_CPU), torch._C._IncludeDispatchKeyGuard(_KEY):
        yield
