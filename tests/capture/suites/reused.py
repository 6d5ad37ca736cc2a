"""Base and head are copies of this. Each test has one thing that head changes, or none."""

import shutil

import pytest
import torch
import triton
import triton.language as tl

REACH = tl.constexpr(64)
LARGEST = 63.0


@triton.jit
def limit(n):
    return n


@triton.jit
def copy(x, out, n, KIND: tl.constexpr):
    at = tl.arange(0, 128)
    if KIND == "helper":
        n = limit(n)
    if KIND == "constant":
        n = REACH
    tl.store(out + at, tl.load(x + at, at < n), at < n)


@triton.jit
def look_up(table, places, out):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(table + tl.load(places + at).to(tl.int32)))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 8, 32, 4, 64)], key=[])
@triton.jit
def tuned(x, out, BLOCK: tl.constexpr, KIND: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if KIND == "helper" and BLOCK == 8:
        at = limit(at)
    tl.store(out + at, tl.load(x + at))


@triton.jit
def through(table, out):
    at = tl.arange(0, 64)
    places = tl.load(tl.load(table).to(tl.pointer_type(tl.int32)) + at)
    tl.store(out + places, 1.0)


def copied(kind, **options):
    x = torch.randn(64, device="cuda")
    kernel = copy[(1,)](x, out := torch.empty_like(x), 64, kind, **options)
    assert torch.equal(x, out)
    return kernel


@pytest.mark.parametrize("kind", ["nothing", "helper", "constant"])
def test_copy(kind):
    copied(kind)


def test_variable(monkeypatch):
    monkeypatch.setenv("DISABLE_LLVM_OPT", "0")
    copied("variable", num_warps=2)


def test_option():
    copied("option", num_warps=1)


def test_float():
    x = torch.full((64,), LARGEST, device="cuda")
    look_up[(1,)](x, x, torch.empty_like(x))


@pytest.mark.parametrize("kind", ["nothing", "helper"])
def test_tuned(kind):
    x = torch.randn(64, device="cuda")
    again = triton.autotune(tuned.configs, key=[])(tuned.fn)
    again[lambda c: (64 // c["BLOCK"],)](x, torch.empty_like(x), KIND=kind)


def test_table():
    places = torch.arange(64, dtype=torch.int32, device="cuda")
    table = torch.tensor([places.data_ptr()], device="cuda")
    through[(1,)](table, torch.zeros(64, device="cuda"))


def test_binary():
    kernel = copied("binary", num_warps=8)
    assert isinstance(kernel, triton.compiler.CompiledKernel)
    assert ".entry copy" in kernel.asm["ptx"] and kernel.n_regs > 0


def test_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(f"{triton.__path__[0]}/backends/nvidia/lib/libdevice.10.bc", "own.bc")
    with open("own.bc", "ab") as file:
        file.write(bytes(0))
    copied("library", extern_libs=(("libdevice", "own.bc"),))


def test_limit(monkeypatch):
    module = triton.compiler.compiler
    monkeypatch.setattr(module, "max_shared_mem", module.max_shared_mem)
    copied("limit", num_stages=1)


def test_patch(monkeypatch):
    passes = triton._C.libtriton.passes.ttgpuir
    monkeypatch.setattr(passes, "add_coalesce", passes.add_coalesce)
    copied("patch", num_warps=16)
