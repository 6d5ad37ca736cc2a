"""Keeps torch's compilers out: they would generate CPU code, and hide the suite's own launches."""

import ast
import contextlib
import dis
import functools
import inspect
import os
import sys
from typing import Any

import torch
from torch._subclasses.meta_utils import MetaTensorDescriber

from passblame_runner.imports import when_imported
from passblame_runner.standin.conditions import Condition, called
from passblame_runner.standin.errors import Unsupported

_backends: list[Any] = []  # the test's own, which are never called


def forget() -> None:
    _backends.clear()


def _compile(model: Any = None, **options: Any) -> Any:
    if callable(backend := options.get("backend")):
        _backends.append(backend)
    return _compile if model is None else model


def behind(condition: Condition) -> str | None:
    """The excuse of a check on what such a backend would have counted or collected."""

    def counts(node: ast.expr) -> bool:
        return not isinstance(node, ast.Call) or called(node) in ("len", "assertEqual")

    def shown(node: ast.expr, value: bool) -> bool:
        parts = list(condition.feeding(node, counts))
        return any(_belongs_to(backend, part, condition) for backend in _backends for part in parts)

    if condition.decided_by(shown):
        return "it looks at what `torch.compile` makes, and the stand-in runs code eagerly"
    return None


def _belongs_to(backend: Any, part: ast.expr, condition: Condition) -> bool:
    if inspect.isfunction(backend):
        return _root(part) in _written_by(backend)
    owner = getattr(backend, "__self__", backend)
    return isinstance(part, ast.Attribute) and condition.value_of(part.value) is owner


def _root(node: ast.expr) -> str | None:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _written_by(function: Any) -> set[str]:
    """The variables around a function that it rebinds, or that are collections which it uses."""
    variables = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            variables[name] = cell.cell_contents
    steps = dis.get_instructions(function)
    rebound = {step.argval for step in steps if step.opname in ("STORE_DEREF", "STORE_GLOBAL")}
    return rebound | {name for name, value in variables.items() if type(value) in (list, set, dict)}


def _refuse_generated_code() -> None:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise Unsupported("it looks at the code that Inductor generates")

    module = sys.modules["torch._inductor.utils"]
    for name in ("run_and_get_code", "run_and_get_triton_code", "get_code", "get_triton_code"):
        setattr(module, name, refuse)


def _trace_as_cpu() -> None:
    """Autograd aborts the process on a fake tensor that claims a device which is not there."""
    describe = MetaTensorDescriber.describe_tensor

    @functools.wraps(describe)
    def describe_tensor(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return describe(*args, **kwargs)

    MetaTensorDescriber.describe_tensor = describe_tensor


def _trim_opcheck() -> None:
    """Keep its checks that run the operator, and drop those that trace it for the compiler."""
    opcheck, running = torch.library.opcheck, ("test_schema", "test_autograd_registration")

    @functools.wraps(opcheck)
    def check(*args: Any, test_utils: Any = running, **kwargs: Any) -> Any:
        kept = [name for name in running if name in test_utils]
        if not kept:
            raise Unsupported("it traces an operator for the compiler")
        return opcheck(*args, test_utils=kept, **kwargs)

    torch.library.opcheck = check


def _spare_assert_close() -> None:
    """To look for DTensors it imports the compiler stack, which takes nearly as long as torch."""
    comparison = torch.testing._comparison
    if getattr(comparison, "_HAS_DTENSOR", False):
        comparison._HAS_DTENSOR = False  # there can be none until their module is imported
        when_imported("torch.distributed.tensor", lambda: setattr(comparison, "_HAS_DTENSOR", True))


def install() -> None:
    _spare_assert_close()
    torch.compile = functools.wraps(torch.compile)(_compile)
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # for those who call Dynamo themselves
    when_imported("torch._inductor.utils", _refuse_generated_code)
    _trace_as_cpu()
    _trim_opcheck()

    script = torch.jit._state
    script.disable()
    # Forward-mode autograd scripts some formulas for the C++ side.
    when_imported("torch._decomp.decompositions_for_jvp", script.disable, before=script.enable)

    for name in ("wrap_triton", "capture_triton"):
        for module in (torch.library, torch._library, torch._library.triton):
            if hasattr(module, name):
                setattr(module, name, lambda triton_kernel: triton_kernel)
