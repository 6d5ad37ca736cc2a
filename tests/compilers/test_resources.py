"""Resources, against what NVIDIA's own tools say."""

import importlib.util
import re
import subprocess

import pytest
import triton
from triton.compiler import ASTSource

from passblame_runner.compilers.cubin import read_cubin
from passblame_runner.compilers.ptx import instruction_mix
from passblame_runner.compilers.resources import measure, resident_blocks
from passblame_runner.compilers.stepped import LLVM_CODEGEN, LLVM_OPTIMISER, PTXAS, Plan
from passblame_runner.compilers.triton.origin import code_identity
from passblame_runner.compilers.triton.pipeline import TritonPipeline, target_for
from passblame_runner.compilers.triton.spelling import respellings
from passblame_runner.gpus import GPUS
from tests.compilers.kernels import matmul_pipeline

MODULE = """
import triton
import triton.language as tl
SCALE = tl.constexpr(2.0)
@triton.jit
def helper(x):
    return tl.sin(x) * SCALE
@triton.jit
def kernel(data):
    tl.store(data, helper(tl.load(data)))
"""


def resources(pipeline):
    made = pipeline.compile(Plan())
    return measure(made.outputs, made.metadata, "sm_90"), made.outputs["cubin"]


def source(folder, name, text):
    (path := folder / f"{name}.py").write_text(text)
    spec = importlib.util.spec_from_file_location(name, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return ASTSource(module.kernel, {"data": "*fp32"})


def test_registers_and_spills_are_those_of_cuobjdump(tmp_path):
    found, cubin = resources(matmul_pipeline("sm_80", maxnreg=32))
    (path := tmp_path / "kernel.cubin").write_bytes(cubin)
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path])
    registers, stack = map(int, re.search(rb"REG:(\d+) STACK:(\d+)", usage).groups())
    assert (found.registers, found.spilled) == (registers, stack)
    assert (stack > 0, found.tensor_core_kind, found.load_bits, found.loops) == (
        True,
        "mma",
        128,
        1,
    )


def test_paths_lines_and_comments_change_no_identity(tmp_path):
    texts = {"one": MODULE, "other": "\n\n" + MODULE.replace("    return", "    # Why\n    return")}
    sources = [source(tmp_path, *each) for each in texts.items()]
    (one, cubin), (other, another) = (
        resources(TritonPipeline(each, target_for("sm_90"), {})) for each in sources
    )
    assert (one, cubin != another) == (other, True)
    assert code_identity(sources[0]) == code_identity(sources[1])
    assert one.spilled == 0  # the stack of a sine's slow path is no spill


@pytest.mark.parametrize("edit", [("2.0", "3.0"), ("tl.sin", "tl.cos")])
def test_what_a_kernel_reaches_is_part_of_its_code(tmp_path, edit):
    edited = source(tmp_path, "edited", MODULE.replace(*edit))
    assert code_identity(edited) != code_identity(source(tmp_path, "usual", MODULE))


def test_a_compile_that_starts_at_a_later_stage_gives_the_same_binary():
    pipeline = matmul_pipeline()
    whole = pipeline.compile(Plan(keep_modules=True))
    starts = {
        LLVM_OPTIMISER: [step.module for step in whole.steps if step.module][-1],
        LLVM_CODEGEN: whole.outputs["llir"].decode(),
        PTXAS: whole.outputs["ptx"].decode(),
    }
    for start, module in starts.items():
        cubin = pipeline.compile(Plan(start=start, module=module)).outputs["cubin"]
        assert read_cubin(cubin) == read_cubin(whole.outputs["cubin"])
    assert pipeline.reprinted(["no module", pipeline.source])[0] is None


@pytest.mark.parametrize(
    ("arch", "warps", "registers", "shared", "blocks"),
    [
        ("sm_90", 4, 32, 0, 16),
        ("sm_90", 4, 33, 0, 12),
        ("sm_90", 8, 255, 0, 1),
        ("sm_90", 1, 16, 0, 32),
        ("sm_90", 4, 32, 232_448, 1),
        ("sm_90", 4, 32, 232_449, 0),
        ("sm_86", 1, 16, 0, 16),
        ("sm_120", 1, 16, 0, 24),
        ("sm_80", 4, 64, 49_152, 3),
    ],
)
def test_occupancy(arch, warps, registers, shared, blocks):
    assert resident_blocks(GPUS[arch], warps, registers, shared) == blocks


def test_the_mix_reads_inline_assembly_and_weighs_widths_by_bytes():
    mix = instruction_mix("""
\tld.global.b32 %r1, [%rd1]; // a scalar
$L__BB0_1:   // =>This Inner Loop Header: Depth=1
\t@%p1 ld.global.L1::evict_last.v4.b32 { %r2, %r3, %r4, %r5 }, [ %rd2 + 0 ];
\t{ .reg .pred p; @!p shfl.sync.bfly.b32 %r6, %r2, 1, 31, -1; bar.sync 0; }
// %bb.2:
\tcp.async.cg.shared.global [ %r7 + 0 ], [ %rd3 + 0 ], 0x10, %r8;
\tcp.async.commit_group ;
\tatom.global.add.noftz.f16x2 %r9, [%rd4], %r6;
""")
    expected = {"loads": 2, "async_copies": 1, "load_bits": 128, "store_bits": 32, "shuffles": 1}
    expected |= {"barriers": 1, "instructions": 7, "loop_instructions": 3}
    assert mix.items() >= expected.items()


@pytest.mark.parametrize("cubin", [b"", b"\x7fELF\x02\x01", b"\x7fELF\x02\x01" + bytes(80)])
def test_what_is_no_cubin_is_refused(cubin):
    with pytest.raises(ValueError, match="cubin"):
        read_cubin(cubin)


def test_old_notation_is_respelled():
    old = "!tt.tensordesc<tensor<8x16xf16, #shared>> <64x32xf16, #shared, #smem, mutable, 3x64x32>"
    new = "!tt.tensordesc<8x16xf16, #shared> <64x32xf16, #shared, #smem, mutable>"
    assert (respellings(old)[0], respellings(old)[-1]) == (old, new)
