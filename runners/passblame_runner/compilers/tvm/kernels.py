"""Reads how each CUDA kernel is launched, from a module that was just split."""

import math
from typing import Any

import tvm
import tvm_ffi

DYNAMIC = "tirx.use_dyn_shared_memory"
LAUNCHES = ("tvm_call_packed", "call_ffi_kernel")


def target_kind(function: Any) -> str:
    target = (function.attrs or {}).get("target")
    # A function that launches kernels keeps their target, with its own as that one's host.
    return "llvm" if target is None else str((target.host or target).kind.name)


def cuda_source(module: Any) -> str | None:
    return str(module.inspect_source("cuda")) if getattr(module, "kind", "") == "cuda" else None


def cuda_kernels(module: Any) -> list[dict[str, Any]]:
    """By the fields of `resources.Kernel`. A size that is not a constant is None."""
    functions = {str(name.name_hint): function for name, function in module.functions.items()}
    devices = {
        name: function
        for name, function in functions.items()
        if target_kind(function) == "cuda" and "tirx.kernel_launch_params" in function.attrs
    }
    kernels = []
    for host in (each for name, each in functions.items() if devices and name not in devices):
        for call in _nodes(host):
            if not str(getattr(getattr(call, "op", None), "name", "")).endswith(LAUNCHES):
                continue
            name, *arguments = call.args
            if (device := devices.get(str(getattr(name, "value", "")))) is not None:
                kernels.append(_kernel(str(name.value), device, arguments))
    return kernels


def _kernel(name: str, device: Any, arguments: list[Any]) -> dict[str, Any]:
    # Some tags are flags, which take no argument.
    tags = [str(tag) for tag in device.attrs["tirx.kernel_launch_params"]]
    tags = [tag for tag in tags if tag == DYNAMIC or not tag.startswith("tirx.")]
    values = dict(zip(tags, map(_constant, arguments[len(device.params) :]), strict=False))
    allocations = [
        _bytes(node.buffer)
        for node in _nodes(device)
        if type(node).__name__ == "AllocBuffer" and node.buffer.scope() == "shared.dyn"
    ]
    return {
        "name": name,
        "arch": str(device.attrs["target"].attrs.get("arch", "")),
        "threads": math.prod(n or 1 for tag, n in values.items() if tag.startswith("threadIdx")),
        # What the launch passes counts, since a release may ignore what was declared.
        "dynamic": _constant(arguments[-1]) if tags[-1:] == [DYNAMIC] else values.get(DYNAMIC, 0),
        # Unless they were merged, all of them begin at the same address.
        "needed": max(allocations, default=0),
    }


def _nodes(function: Any) -> list[Any]:
    nodes: list[Any] = []
    if functor := getattr(tvm.tirx, "stmt_functor", None):  # up to 0.26
        functor.post_order_visit(function.body, nodes.append)
    else:
        tvm_ffi.structural_walk(function.body, nodes.append)
    return nodes


def _bytes(buffer: Any) -> int:
    kind = tvm.DataType(str(buffer.dtype))
    elements = math.prod(_constant(extent) or 0 for extent in buffer.shape)
    return -(-elements * int(kind.bits) * int(kind.lanes) // 8)


def _constant(expression: Any) -> int | None:
    value = getattr(expression, "value", expression)
    return value if isinstance(value, int) else None
