"""What CUDA makes of a call that has tensors in both memories: where it runs, or its error.

Only a tensor that is known to be on the CPU counts against a call (see `memory.is_host`).
`tests/standin/checks/check_devices.py` holds these rules against a GPU.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from passblame_runner.standin.memory import is_device, is_host, tensors_in

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

MIXED = (
    "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
)
IN_PLACE = re.compile(r".*[^_]_|__setitem__|__i(?!nt|nvert|ndex|ter)\w+__")

# These copy their other tensors, or read only their shape, type or single value.
_FOLLOW_THE_FIRST = re.compile(
    r"copy_?|fill_?|set_|bernoulli_|narrow|diff|result_type|is_same_size|is_set_to|pad_sequence"
    r"|broadcast_tensors|atleast_\dd|_?ctc_loss|\w+_as_?|\w+_like|new(_\w+)?"
    r"|(select|slice|diagonal|as_strided)_scatter|_foreach_copy_?|__(deepcopy|setstate)__"
)
# Most elementwise operators take a CPU tensor of no dimensions as a number. These do not.
_NO_HOST_SCALARS = re.compile(
    r"cat|concat|concatenate|\w*stack|equal|clamp|clip|clamp_m(in|ax)|addcdiv|b?addb?mm|addmv|addr"
    r"|masked_select|logaddexp|nextafter|complex|polar|embedding|take|gather|repeat_interleave"
    r"|(mse|smooth_l1|nll)_loss|_scaled_mm|gcd|lcm|igammac?|meshgrid|prelu|put|masked_scatter"
    r"|index_(add|copy|reduce|select)|scatter_(add|reduce)"
)
_OPERATOR = re.compile(
    r"__[ri]?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift"
    r"|eq|ne|lt|le|gt|ge|contains)__"
)
_SIZES = {"dims", "size", "output_size", "scale_factor"}


def settle(name: str, args: Args, kwargs: Kwargs) -> bool:
    """Whether the call runs on the device. Raises what CUDA would, if it runs on neither."""
    tensors = list(tensors_in([*args, *kwargs.values()]))
    subclasses = (t for t in tensors if type(t) is not torch.Tensor)
    if any(torch._C._dispatch_keys(t).has(torch._C.DispatchKey.Python) for t in subclasses):
        return True  # a subclass has its own rules
    if _FOLLOW_THE_FIRST.fullmatch(name):
        return is_device(tensors[0])
    if special := _SPECIAL.get(name):
        return special(args, kwargs)
    if name.startswith("_foreach_"):
        return _foreach(args)
    if not _is_operator(name):
        return True
    operands = list(_operands(name, args, kwargs))
    if operands and not any(map(is_device, operands)):
        return False  # the device tensors are read as numbers
    written = list(tensors_in([kwargs.get("out"), args[:1] if IN_PLACE.fullmatch(name) else ()]))
    strict = _NO_HOST_SCALARS.fullmatch(name.rstrip("_"))
    if any(is_host(t) and (strict or t.dim()) for t in operands) or any(map(is_host, written)):
        raise RuntimeError(_wording(name, operands))
    return True


def _is_operator(name: str) -> bool:
    """Torch's private functions often keep seeds and sizes on the CPU, so they are left alone."""
    if name.startswith("_"):
        return name in ("_scaled_mm", "_int_mm") or bool(_OPERATOR.fullmatch(name))
    return bool(_tensor_parameters(name)) or any(
        hasattr(module, name) for module in (torch.nn.functional, torch.functional)
    )


@functools.cache
def _tensor_parameters(name: str) -> set[int | str]:
    """The positions and names at which some overload of the operator takes tensors."""
    if _OPERATOR.fullmatch(name):
        return {0, 1}
    return {
        key
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}")
        for index, parameter in enumerate(schema.arguments)
        if "Tensor" in str(parameter.type)
        for key in ((parameter.name,) if parameter.kwarg_only else (parameter.name, index))
    }


def _operands(name: str, args: Args, kwargs: Kwargs) -> Iterator[Any]:
    """A tensor of one element may also stand for a number, such as a size or `alpha`."""
    for key, value in (*enumerate(args), *kwargs.items()):
        if key not in _SIZES:
            takes_tensors = key in (0, "input") or key in _tensor_parameters(name)
            yield from (t for t in tensors_in(value) if takes_tensors or t.numel() != 1)


def _wording(name: str, operands: list[Any]) -> str:
    first, second = (*operands, None)[:2]
    if is_device(first) != is_device(second):
        if name.startswith("masked_fill"):
            places = f"mask on {where(second)} and self on {where(first)}"
            return f"expected self and mask to be on the same device, but got {places}"
        if name.startswith("conv") and is_device(first):
            types = f"({type_name(first)}) and weight type ({type_name(second)})"
            return f"Input type {types} should be the same"
    return MIXED


def where(tensor: Any) -> str:
    return "cuda:0" if is_device(tensor) else "cpu"


def type_name(tensor: Any) -> str:
    name: str = tensor.type()
    return name.replace("torch.", "torch.cuda.", 1) if is_device(tensor) else name


def apart(a: Any, b: Any) -> bool:
    """Whether one is on the device and the other on the CPU."""
    return (is_device(a) and is_host(b)) or (is_host(a) and is_device(b))


def _read(args: Args, kwargs: Kwargs) -> bool:
    """A device tensor takes indices from either memory, and a CPU tensor only a single number."""
    source, *indices = tensors_in([*args, *kwargs.values()])
    if is_host(source) and any(is_device(index) and index.dim() for index in indices):
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )
    return is_device(source)


def _write(args: Args, kwargs: Kwargs) -> bool:
    """Indices are moved to the target. Values are copied across only into a slice."""
    target, index, values = (*args, *kwargs.values())[:3]
    parts = index if isinstance(index, tuple) else (index,)
    scattered = any(isinstance(p, (list, tuple)) or getattr(p, "ndim", 0) for p in parts)
    if scattered and apart(target, values) and values.numel() > 1:
        raise RuntimeError(MIXED)
    return is_device(target)


def _but_for(position: int) -> Callable[[Args, Kwargs], bool]:
    """The rule of an operator whose argument at this position may be anywhere."""

    def check(args: Args, kwargs: Kwargs) -> bool:
        first, *others = tensors_in([*args[:position], *args[position + 1 :]] or [*kwargs.values()])
        if any(apart(first, other) for other in others):
            raise RuntimeError(MIXED)
        return is_device(first)

    return check


def _foreach(args: Args) -> bool:
    lists = [value for value in args if isinstance(value, (list, tuple))]
    for first, *others in zip(*lists, strict=False):
        if any(apart(first, other) and first.dim() and other.dim() for other in others):
            raise RuntimeError(MIXED)
    return True


_SPECIAL: dict[str, Callable[[Args, Kwargs], bool]] = {
    **dict.fromkeys(("__getitem__", "index"), _read),
    **dict.fromkeys(("__setitem__", "index_put", "index_put_"), _write),
    **dict.fromkeys(("index_fill", "index_fill_"), _but_for(3)),
    "cosine_embedding_loss": _but_for(2),
    # A packed sequence's batch sizes, or else the hidden state.
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu", "tensor_split"), _but_for(1)),
}
