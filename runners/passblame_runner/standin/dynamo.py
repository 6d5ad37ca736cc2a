"""Dynamo sees what it sees beside a GPU: device tensors, and nothing of the stand-in.

Where it cannot be led to, the test is not judged. Dynamo would fall back on eager code.
"""

import os
import threading
from collections import deque
from typing import Any

import torch
from torch.utils._device import DeviceContext

from passblame_runner.compilers import torch_names
from passblame_runner.compilers.torch_names import Name
from passblame_runner.imports import when_imported
from passblame_runner.standin import mode, not_judged
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import is_device
from passblame_runner.standin.mode import Function

_STAND_IN = os.path.join(os.path.dirname(__file__), "")


class _Frame(threading.local):
    compiling = False


_frame = _Frame()


def _note_missing() -> None:
    if name := torch_names.missing():
        lacks = f"torch {torch.__version__} has no `{name}`"
        not_judged.gaps.append(f"`torch.compile` cannot be followed: {lacks}")


def _refuse_if_unhooked() -> None:
    """Dynamo has been imported. With no hook in it, nothing else would say so."""

    def refuse(*args: Any, **kwargs: Any) -> Any:
        _note_missing()
        raise Unsupported(not_judged.gaps[-1])

    if torch_names.missing():
        Name.WRAP_FUNCTION.wrap(
            lambda original, own, function: refuse if own.callback else original(own, function)
        )


def _compile_frame(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Raises past `suppress_errors`, which would also run the frame eagerly ever after."""
    known = len(not_judged.gaps)
    outer, _frame.compiling = _frame.compiling, True
    try:
        result = original(*args, **kwargs)
    finally:
        _frame.compiling = outer
        _note_missing()
    if len(not_judged.gaps) > known:
        raise Unsupported(not_judged.gaps[-1])
    return result


def _trace(original: Function, tracer: Any) -> None:
    """Dynamo takes all modes off the stack to trace a frame, and to compile its graph."""
    try:
        mode.reentered(original)(tracer)
    except Exception as error:
        code = tracer.f_code
        if why := not_judged.lacking(error):
            not_judged.gaps.append(f"`torch.compile` cannot be followed: {why}")
        elif _is_no_graph_break(error) and Name.COMPILING_AUTOGRAD.find():
            not_judged.gaps.append("`torch.compile` cannot be followed into compiled autograd")
        elif torch._dynamo.config.suppress_errors and _is_no_graph_break(error):
            hushed = f"{type(error).__name__}, which `suppress_errors` hides"
            not_judged.gaps.append(f"`torch.compile` cannot be followed past its {hushed}")
        elif code.co_filename.startswith(_STAND_IN) and code.co_name != "supply":
            not_judged.gaps.append(f"`torch.compile` cannot trace the stand-in's {code.co_name}")
        raise


def _is_no_graph_break(error: Exception) -> bool:
    kind = type(error)
    return kind.__module__ != torch_names.ERRORS or kind.__name__ in torch_names.FAILURES


def _hide_the_mode(original: Function, state: Any, modes: Any, *args: Any, **kwargs: Any) -> None:
    """The others keep their places on the real stack, by which guards find them."""
    original(state, modes, *args, **kwargs)
    pairs = zip(modes, state.mode_stack, strict=True)
    state.mode_stack = deque(traced for real, traced in pairs if real is not mode.MODE)


def _set_modes(original: Function, modes: list[Any]) -> None:
    """Compiled code sets the stack to what Dynamo has traced."""
    if not _frame.compiling and mode.is_active() and mode.MODE not in modes:
        at = int(bool(modes) and isinstance(modes[0], DeviceContext))
        modes = [*modes[:at], mode.MODE, *modes[at:]]
    original(modes)


def _clear_modes(original: Function) -> None:
    """Newer releases do so while a graph runs."""
    stays = not _frame.compiling and mode.is_active()
    original()
    if stays:
        mode.install()


def _check_devices(original: Function, output: Any, module: Any, inputs: Any) -> Any:
    """Were a device tensor traced as the CPU's, the test would pass on code that no GPU gets."""
    for node, real in zip(module.graph.find_nodes(op="placeholder"), inputs, strict=False):
        if is_device(real) and not node.meta.get("example_value", real).is_cuda:
            raise Unsupported("its fake tensors are not the stand-in's")
    return original(output, module, inputs)


def _guard(original: Function, builder: Any, guard: Any, *args: Any, **kwargs: Any) -> None:
    """Torch's own check cannot tell the two memories apart."""
    original(builder, guard, *args, **kwargs)
    # A gradient has no mark until Python asks for it, and is where its tensor is.
    if not guard.name.endswith(".grad"):
        manager = builder.get_guard_manager(guard)
        expected = is_device(builder.get(guard))
        words = [f"{guard.name}.is_cuda == {expected}"]
        manager.add_lambda_guard(lambda tensor: is_device(tensor) == expected, words, None)


def install() -> None:
    Name.CLEAR_MODES.wrap(_clear_modes)
    Name.BACKEND.wrap(_check_devices)
    Name.FRAME_CALLBACK.wrap(_compile_frame)
    Name.EXPORT_FRAME.wrap(_compile_frame)
    Name.TRACE.wrap(_trace)
    Name.TRACED_MODES.wrap(_hide_the_mode)
    Name.SET_MODES.wrap(_set_modes)
    Name.TENSOR_GUARD.wrap(_guard)
    when_imported(torch_names.COMPILER, _refuse_if_unhooked)
