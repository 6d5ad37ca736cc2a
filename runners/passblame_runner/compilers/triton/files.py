"""Kernels that come from a file of IR, which Triton holds as an `IRSource`."""

import linecache
import os
import re
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import compiler

SUFFIXES = (".ttir", ".glir", ".ttgir")  # later stages have no meaning to be held against


def is_file(source: Any) -> bool:
    return isinstance(source, compiler.IRSource)


def read(path: str, target: Any) -> Any:
    """Raises what `triton.compile` would."""
    path, context = os.path.abspath(path), ir.context()
    source = compiler.IRSource(path, context, compiler.make_backend(target))
    source.module.context = context  # which must outlive it
    # Faults are placed when the test has ended, and a temporary file is gone by then.
    linecache.cache[path] = (len(source.src), None, source.src.splitlines(True), path)
    return source


def kernel_name(source: Any) -> str:
    """Without the file's name, which is often made up anew for each run."""
    return f"{source.ext}.{source.name.removeprefix('@')}"


def parameter_names(source: Any) -> list[str]:
    """As the file spells them, without the `%`."""
    count, (_, _, rest) = len(source.signature), source.src.partition(source.name + "(")
    names = re.findall(r"%([\w$.-]+)\s*:", rest)[:count]
    return names if len(set(names)) == count else [f"arg{at}" for at in range(count)]
