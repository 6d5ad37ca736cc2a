"""What decides a compile, beside its module, its options and the compiler's files."""

import builtins
import functools
import hashlib
import inspect
import marshal
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import triton
from triton._C import libtriton

_READ_BY_THE_COMPILER = re.compile(r"(TRITON|LLVM|MLIR|NVPTX|PTXAS|DISABLE)_|USE_IR_LOC$")
_OF_ONE_JOB = ("TRITON_CACHE_DIR", "TRITON_DUMP_DIR", "TRITON_HOME")
_KNOBS = ("compilation", "language", "nvidia")
_OWN_PACKAGES = {
    "triton",
    "passblame_runner",
    "nanobind",
    "pybind11_builtins",
    *sys.stdlib_module_names,
}


@dataclass(frozen=True)
class Conditions:
    settings: tuple[tuple[str, str], ...]  # variables and knobs
    natives: str  # a digest of which compiled function stands under which name
    patches: tuple[str, ...]  # code that is not Triton's, where Triton's would be


def present(backend: Any) -> Conditions:
    settings = dict(libtriton.get_cache_invalidating_env_vars())
    for name, value in os.environ.items():
        if _READ_BY_THE_COMPILER.match(name) and name not in _OF_ONE_JOB:
            settings[name] = value
    for group in _KNOBS:
        settings |= {
            f"{group}.{name}": repr(value)
            for name, value in vars(getattr(triton.knobs, group)).items()
        }
    natives, patches = [], []
    for name, value in _parts(backend):
        value = getattr(value, "__func__", value)
        if _is_foreign(value):
            code = marshal.dumps(getattr(value, "__code__", None), 2)
            patches.append(f"{name} {type(value).__name__} {hashlib.sha256(code).hexdigest()}")
        elif callable(value) and not inspect.isfunction(value):
            natives.append(f"{name} {getattr(value, '__name__', '')}")
    digest = hashlib.sha256("\n".join(sorted(natives)).encode()).hexdigest()
    return Conditions(tuple(sorted(settings.items())), digest, tuple(patches))


def _parts(backend: Any) -> Iterator[tuple[str, Any]]:
    yield "hook", getattr(triton.knobs.runtime, "add_stages_inspection_hook", None)
    yield "backend", backend
    for callback in getattr(sys.modules.get("triton._instrumentation"), "_callbacks", {}).values():
        yield "instrumentation", callback
    yield from {"open": builtins.open, "run": subprocess.run, "Popen": subprocess.Popen}.items()
    owners: list[Any] = [*type(backend).__mro__[:-1], sys.modules[type(backend).__module__]]
    owners.append(sys.modules["triton.compiler.compiler"])
    for owner in (*owners, *_native_modules()):
        for name, value in list(vars(owner).items()):
            if not name.startswith("__"):
                yield f"{owner.__name__}.{name}", value


@functools.cache
def _native_modules() -> list[ModuleType]:
    found = [libtriton]
    for module in found:
        inner = (each for each in vars(module).values() if isinstance(each, ModuleType))
        found += [each for each in inner if each.__name__.startswith(module.__name__ + ".")]
    return found


def _is_foreign(value: Any) -> bool:
    if isinstance(value, functools.partial):
        parts = value.func, *value.args, *value.keywords.values()
        return not inspect.isfunction(value.func) or any(map(_is_foreign, parts))
    if type(value).__module__ == "unittest.mock":
        return True
    # A wrapper may have copied the name of what it wraps, but not its globals.
    module = value.__globals__.get("__name__") if inspect.isfunction(value) else None
    if isinstance(value, ModuleType):
        module = value.__name__
    module = module or (value if isinstance(value, type) else type(value)).__module__
    return module.partition(".")[0] not in _OWN_PACKAGES
