"""Launches real Triton kernels on numpy arrays, through the real compiler and the executor."""

import itertools
import os
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import triton
from triton.compiler import ASTSource

from passblame_runner.blame.by_execution.compiled_kernel import binary_of
from passblame_runner.compilers.stepped import LLVM_CODEGEN, Plan
from passblame_runner.compilers.triton.pipeline import TritonPipeline, target_for
from passblame_runner.semantics import (
    UNWRITTEN_WORD,
    Call,
    Descriptor,
    Reference,
    Storage,
    Tensor,
    load,
)
from passblame_runner.semantics.formats import FORMATS
from passblame_runner.semantics.ptx.check import check

RELEASE = tuple(int(n) for n in triton.__version__.split(".")[:2])
TRITON_NAMES = {"f8E4M3FN": "fp8e4nv", "f8E5M2": "fp8e5", "bf16": "bf16", "i1": "i1"}
_addresses = itertools.count(1 << 40, 1 << 34)


def _dtype_name(dtype):
    return "i1" if dtype.kind == "b" else f"{dtype.kind.replace('u', 'ui')}{8 * dtype.itemsize}"


def tensor(values, dtype=None, fresh=False):
    """Device memory that holds `values`, rounded to `dtype` if one is named."""
    values = np.array(values, order="C")
    name = dtype or _dtype_name(values.dtype)
    if dtype:
        format = FORMATS[dtype]
        values = format.encode(format.round(values.astype(format.dtype)))
    storage = Storage(next(_addresses), values.reshape(-1).view(np.uint8), fresh)
    return Tensor(
        "", storage, 0, name, values.shape, tuple(s // values.itemsize for s in values.strides)
    )


def empty(shape, dtype="f32"):
    made = tensor(np.zeros(shape), dtype, fresh=True)
    word = np.array([UNWRITTEN_WORD], np.uint32).view(np.uint8)
    made.storage.data[:] = np.resize(word, len(made.storage.data))
    return made


def view(base, offset, shape, strides):
    width = FORMATS[base.dtype].width
    return replace(base, offset=offset * width, shape=shape, strides=strides)


def read(made):
    format = FORMATS[made.dtype.removeprefix("u")]
    strides = [stride * format.width for stride in made.strides]
    raw = np.ndarray(made.shape, format.raw, made.storage.data, made.offset, strides).copy()
    return raw if made.dtype.startswith("u") else format.decode(raw)


def normal(*shape, dtype="f32", seed=0):
    return tensor(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def integers(low, high, *shape, dtype="i32"):
    return tensor(np.random.default_rng(shape).integers(low, high, shape), dtype)


@dataclass
class HostDescriptor:
    base: Tensor
    block: tuple
    tf32: bool = False


def _triton_name(dtype):
    return TRITON_NAMES.get(dtype) or dtype.replace("f", "fp").replace("ui", "u")


class Launch:
    """Positional arguments are parameters. Keywords are constants, or options of the compile."""

    def __init__(self, kernel, grid, *args, arch="sm_90", **keywords):
        signature, attrs, arguments = {}, {}, []
        for position, (name, arg) in enumerate(zip(kernel.arg_names, args, strict=False)):
            if isinstance(arg, HostDescriptor):
                base = replace(arg.base, name=name)
                signature[name] = f"tensordesc<{_triton_name(base.dtype)}{list(arg.block)}>"
                descriptor = Descriptor(base, base.shape, base.strides, tf32=arg.tf32)
                arguments += [descriptor, *base.shape, *base.strides]
                continue
            is_tensor = isinstance(arg, Tensor)
            scalar = "i32" if isinstance(arg, int) else "fp32"
            signature[name] = f"*{_triton_name(arg.dtype)}" if is_tensor else scalar
            arguments.append(replace(arg, name=name) if is_tensor else arg)
            if (is_tensor or scalar == "i32") and (arg.offset if is_tensor else arg) % 16 == 0:
                attrs[(position,)] = [["tt.divisibility", 16]]
        constants = {name: keywords.pop(name) for name in kernel.arg_names[len(args) :]}
        signature |= dict.fromkeys(constants, "constexpr")
        source = ASTSource(kernel, signature, constants, attrs)
        self.pipeline = TritonPipeline(source, target_for(arch), keywords)
        self.call = Call((*grid, 1, 1)[:3], tuple(arguments))
        self.source = self.pipeline.generic(self.pipeline.source)

    @cached_property
    def reference(self):
        return Reference(load(self.source), self.call)

    @property
    def faults(self):
        return self.reference.execution.faults

    @cached_property
    def modules(self):
        """Each pass that changed the module, with its output."""
        compilation = _compile_to_ttgir(self.pipeline)
        steps = [step for step in compilation.steps if step.module and not step.lowered]
        return [(step.run.name, self.pipeline.generic(step.module)) for step in steps]

    @cached_property
    def binary(self):
        return binary_of(self.pipeline.compile(Plan(stop_after=LLVM_CODEGEN)))

    def run(self):
        """Executes the source alone, which must have no fault."""
        assert [fault for fault in self.faults if fault.certain] == []
        self.reference.execution.commit()

    def run_every_module(self):
        assert any("ttg." in text for _, text in self.modules)
        for name, text in self.modules:
            assert (name, self.reference.compare(load(text))) == (name, None)
        if os.environ.get("THROUGH_PTX"):  # the sweep over releases has the time for it
            outcome = check(self.reference, self.binary, lambda: load(self.modules[-1][1]))
            assert (outcome.flaw, outcome.faults) == (None, ())
        self.run()


def _compile_to_ttgir(pipeline):
    """LLVM and ptxas would take most of the time, and add no module."""
    add_stages = pipeline.backend.add_stages

    def early_stages(stages, *rest):
        add_stages(stages, *rest)
        for late in ("llir", "ptx", "cubin"):
            del stages[late]

    pipeline.backend.add_stages = early_stages
    compilation = pipeline.compile(Plan(keep_modules=True))
    pipeline.backend.add_stages = add_stages
    assert compilation.death is None, compilation.death
    return compilation
