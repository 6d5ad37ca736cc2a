"""In Gluon the author writes the waits, so a missing one is the kernel's own fault."""

import linecache
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from passblame_runner.semantics import FaultKind, NotJudged
from tests.semantics import launching
from tests.semantics.launching import RELEASE, empty, integers, normal, read, tensor

if RELEASE < (3, 9):
    pytest.skip("each release renames parts of Gluon", allow_module_level=True)

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

ROW = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
TILE = gl.constexpr(gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0]))
PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
SWIZZLED = gl.constexpr(gl.NVMMASharedLayout(128, 16))


def launch(*arguments, **keywords):
    with mock.patch.object(launching, "ASTSource", GluonASTSource):
        return launching.Launch(*arguments, **keywords)


def faults(launched):
    """Each certain fault's kind, its message, and the code on its line."""
    return [
        (fault.kind, fault.message, linecache.getline(fault.location.path, fault.location.line))
        for fault in launched.faults
        if fault.certain
    ]


def shows(launched, kind, words, code):
    found = faults(launched)
    assert any(k is kind and words in m and code in line for k, m, line in found), found


@gluon.jit
def barrier(count: gl.constexpr = 1):
    made = mbarrier.allocate_mbarrier()
    mbarrier.init(made, count)
    return made


@gluon.jit
def tile(rows: gl.constexpr, columns: gl.constexpr):
    row = gl.arange(0, rows, gl.SliceLayout(1, TILE))
    return row[:, None] * columns + gl.arange(0, columns, gl.SliceLayout(0, TILE))[None, :]


@gluon.jit
def produce(x, box, full, free, count, BUG: gl.constexpr):
    for i in range(count):
        mbarrier.wait(free, i & 1 ^ 1, BUG != "producer does not wait")
        box.store(gl.load(x + i * 128 + gl.arange(0, 128, ROW)))
        mbarrier.arrive(full, pred=BUG != "producer does not arrive")


@gluon.jit
def consume(out, box, full, free, count, BUG: gl.constexpr):
    total = gl.zeros([128], gl.float32, ROW)
    for i in range(count):
        mbarrier.wait(full, i & 1, BUG != "consumer does not wait")
        mbarrier.arrive(free, pred=BUG == "freed too soon")
        total += box.load(ROW)
        mbarrier.arrive(free, pred=BUG != "freed too soon")
    gl.store(out + gl.program_id(0) * 128 + gl.arange(0, 128, ROW), total)


@gluon.jit
def running_sums_kernel(x, out, BUG: gl.constexpr):
    box, count = gl.allocate_shared_memory(gl.float32, [128], PLAIN), gl.program_id(0) + 1
    full, free = barrier(), barrier()
    gl.warp_specialize(
        [
            (consume, (out, box, full, free, count, BUG)),
            (produce, (x, box, full, free, count, BUG)),
        ],
        [4],
    )


def test_a_producer_and_a_consumer():
    x, out = normal(3, 128), empty((3, 128))
    launch(running_sums_kernel, (3,), x, out, BUG="").run_every_module()
    assert_allclose(read(out), read(x).cumsum(0), atol=1e-6)


@pytest.mark.parametrize(
    ("bug", "kind", "words", "code"),
    [
        ("producer does not wait", FaultKind.RACE, "another partition reads", "box.store"),
        ("consumer does not wait", FaultKind.RACE, "another partition writes", "box.load"),
        ("freed too soon", FaultKind.RACE, "another partition writes", "box.load"),
        ("producer does not arrive", FaultKind.DEADLOCK, "0 of 1 arrivals", "wait(full"),
    ],
)
def test_partitions_that_are_not_kept_in_step(bug, kind, words, code):
    launched = launch(running_sums_kernel, (3,), normal(3, 128), empty((3, 128)), BUG=bug)
    shows(launched, kind, words, code)


@gluon.jit
def ask(question, answer, out):
    if gl.program_id(0) == 0:
        mbarrier.arrive(question)
        mbarrier.wait(answer, 0)
    else:
        mbarrier.arrive(question)
    gl.store(out + gl.program_id(0), 1)


@gluon.jit
def reply(question, answer):
    if gl.program_id(0) != 0:
        mbarrier.wait(question, 0)
    else:
        mbarrier.wait(question, 0)
        mbarrier.arrive(answer)


@gluon.jit
def crossed_kernel(out):
    question, answer = barrier(), barrier()
    gl.warp_specialize([(ask, (question, answer, out)), (reply, (question, answer))], [4])


def test_partitions_that_branch_in_opposite_orders_are_no_deadlock():
    out = empty((2,), "i32")
    launch(crossed_kernel, (2,), out).run()
    assert read(out).tolist() == [1, 1]


@gluon.jit
def square_kernel(x, out, BUG: gl.constexpr, TCGEN05: gl.constexpr):
    source = tma.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64], SWIZZLED)
    target = tma.make_tensor_descriptor(out, [64, 64], [64, 1], [64, 64], SWIZZLED)
    a, loaded = gl.allocate_shared_memory(gl.float16, [64, 64], SWIZZLED), barrier()
    mbarrier.expect(loaded, 16384 if BUG == "too many bytes" else 8192)
    tma.async_load(source, [0, 0], loaded, a)
    mbarrier.wait(loaded, 0, BUG != "no wait for the load")
    if TCGEN05:
        layout: gl.constexpr = blackwell.TensorMemoryLayout((64, 64), 1)
        total, done = blackwell.allocate_tensor_memory(gl.float32, [64, 64], layout), barrier()
        blackwell.tcgen05_mma(a, a, total, use_acc=BUG == "no start")
        blackwell.tcgen05_commit(done)
        mbarrier.wait(done, 0, BUG != "no wait for the dot")
        product = total.load()
    else:
        zero = gl.zeros(
            [64, 64], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
        )
        pending = hopper.warpgroup_mma(a, a, zero, is_async=True)
        if BUG == "no wait for the dot":
            a.store(zero.to(gl.float16))
        product = hopper.warpgroup_mma_wait(0, [pending])
    a.store(product.to(gl.float16))
    hopper.fence_async_shared()
    tma.async_store(target, [0, 0], a)
    tma.store_wait(1 if BUG == "no wait for the store" else 0)
    a.store(gl.zeros([64, 64], gl.float16, TILE))


def square(arch, bug=""):
    x, out = integers(-2, 3, 64, 64, dtype="f16"), empty((64, 64), "f16")
    launched = launch(square_kernel, (1,), x, out, BUG=bug, TCGEN05=arch == "sm_100", arch=arch)
    return launched, out, read(x) @ read(x)


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_tma_and_tensor_cores(arch):
    launched, out, want = square(arch)
    launched.run_every_module()
    assert (read(out) == want).all()


@pytest.mark.parametrize(
    ("arch", "bug", "kind", "words", "code"),
    [
        ("sm_90", "too many bytes", FaultKind.DEADLOCK, "8,192 bytes fewer", "wait(loaded"),
        ("sm_90", "no wait for the load", FaultKind.RACE, "copy into it", "warpgroup_mma("),
        ("sm_90", "no wait for the dot", FaultKind.RACE, "a dot is still reading", "store(zero"),
        ("sm_90", "no wait for the store", FaultKind.RACE, "a TMA store is still", "gl.zeros"),
        ("sm_100", "no wait for the dot", FaultKind.RACE, "reads tensor memory", "total.load"),
        (
            "sm_100",
            "no start",
            FaultKind.UNDEFINED_RESULT,
            "nothing has written",
            "allocate_tensor",
        ),
    ],
)
def test_a_missing_wait_is_the_kernels_own(arch, bug, kind, words, code):
    shows(square(arch, bug)[0], kind, words, code)


@gluon.jit
def halves_kernel(x, out, HALF: gl.constexpr):
    both = gl.allocate_shared_memory(gl.float32, [32, 64], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    copied = barrier(128)
    async_copy.async_load(both.slice(0, 32, 1), x + tile(32, 32))
    async_copy.mbarrier_arrive(copied, increment_count=False)
    async_copy.async_load(both.slice(32, 32, 1), x + tile(32, 32))
    mbarrier.wait(copied, 0)
    gl.store(out + tile(32, 32), both.slice(32 * HALF, 32, 1).load(TILE))


@pytest.mark.parametrize("half", [0, 1])
def test_views_that_interleave_are_told_apart(half):
    launched = launch(halves_kernel, (1,), normal(32, 32), empty((32, 32)), HALF=half)
    assert [kind for kind, _, _ in faults(launched)] == [FaultKind.RACE] * half


@gluon.jit
def permute_kernel(x, there, back, out):
    i = gl.arange(0, 128, ROW)
    box = gl.allocate_shared_memory(gl.float32, [128], PLAIN, gl.load(x + i))
    box.scatter(gl.load(x + i), gl.load(there + i), 0)
    gl.store(out + i, box.gather(gl.load(back + i), 0))


def test_scatters_and_gathers():
    x, out, order = normal(128), empty((128,)), np.random.default_rng(0).permutation(128)

    def permute(there, back):
        return launch(permute_kernel, (1,), x, tensor(there, "i32"), tensor(back, "i32"), out)

    shows(permute(order, order + 1), FaultKind.UNDEFINED_RESULT, "reads outside", "box.gather")
    shows(permute(order // 2, order), FaultKind.UNDEFINED_RESULT, "different values", "box.scatter")
    permute(order, order[::-1]).run()
    assert (read(out) == read(x)[::-1]).all()


@gluon.jit
def words_kernel(x, out, LAYOUT: gl.constexpr):
    boxes = gl.allocate_shared_memory(gl.float16, [2, 8, 64], LAYOUT)
    boxes.index(1).store(gl.load(x + tile(8, 64)))
    words = boxes.index(1).reinterpret(gl.int32, [256], PLAIN)
    gl.store(out + gl.arange(0, 256, ROW), words.load(ROW))


def test_reinterpreting_shows_the_swizzle():
    x, out = normal(8, 64, dtype="f16"), empty((8, 8, 4), "i32")
    launch(words_kernel, (1,), x, out, LAYOUT=SWIZZLED.value).run_every_module()
    pieces, row = read(x).astype(np.float16).view(np.int32).reshape(8, 8, 4), np.arange(8)[:, None]
    assert (read(out) == pieces[row, np.arange(8) ^ row]).all()


def test_a_layout_that_is_not_known_is_not_reinterpreted():
    layout = gl.NVMMASharedLayout(128, 16, cga_layout=[[0, 0]])
    with pytest.raises(NotJudged, match="memdesc_reinterpret"):
        launch(borrowing_kernel, (1,), empty((8, 64), "f16"), LAYOUT=layout, num_ctas=2).run()


@gluon.jit
def borrowing_kernel(out, LAYOUT: gl.constexpr):
    box = gl.allocate_shared_memory(gl.float16, [8, 64], LAYOUT)
    box.reinterpret(gl.bfloat16, [8, 64], LAYOUT).store(
        gl.zeros([8, 64], gl.bfloat16, gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0], [[0, 0]]))
    )


@gluon.jit
def packing_kernel(x, out, peaks):
    whole = blackwell.allocate_tensor_memory(
        gl.float32, [128, 64], blackwell.TensorMemoryLayout((128, 64), 1)
    )
    whole.store(gl.convert_layout(gl.load(x + tile(128, 64)), whole.get_reg_layout()))
    halves = whole.slice(32, 32).reinterpret(
        gl.float16, [128, 64], blackwell.TensorMemoryLayout((128, 64), 1)
    )
    halves.store(gl.zeros([128, 64], gl.float16, halves.get_reg_layout()))
    values, peak = whole.load_max(abs=True)
    gl.store(out + tile(128, 64), gl.convert_layout(values, TILE))
    gl.store(peaks + gl.arange(0, 128, ROW), gl.convert_layout(peak, ROW))


def test_tensor_memory_is_borrowed_for_a_narrower_type():
    x, out, peaks = normal(128, 64), empty((128, 64)), empty((128,))
    launch(packing_kernel, (1,), x, out, peaks, arch="sm_103").run_every_module()
    assert (read(out) == read(x) * (np.arange(64) < 32)).all()
    assert (read(peaks) == np.abs(read(out)).max(1)).all()


@gluon.jit
def paired_kernel(x, out, MULTICAST: gl.constexpr):
    """Two pairs of CTAs, which share B."""
    rows: gl.constexpr = [[1, 0], [2, 0]]
    tall: gl.constexpr = gl.NVMMASharedLayout(128, 16, cga_layout=rows)
    wide: gl.constexpr = gl.NVMMASharedLayout(128, 16, cga_layout=[[0, 1], [0, 0]])
    a = gl.allocate_shared_memory(gl.float16, [512, 64], tall)
    b = gl.allocate_shared_memory(gl.float16, [64, 128], wide)
    loaded = mbarrier.allocate_mbarrier(two_ctas=True)
    mbarrier.init(loaded, 1)
    done = barrier(blackwell.tcgen05_mma_barrier_count([a, b], MULTICAST, True))
    mbarrier.expect(loaded, 128 * 64 * 2 + 64 * 64 * 2)
    left = tma.make_tensor_descriptor(x, [512, 64], [64, 1], [512, 64], tall)
    right = tma.make_tensor_descriptor(x, [64, 128], [128, 1], [64, 128], wide)
    tma.async_load(left, [0, 0], loaded, a)
    tma.async_load(right, [0, 0], loaded, b, multicast=MULTICAST)
    mbarrier.wait(loaded, 0)
    layout: gl.constexpr = blackwell.TensorMemoryLayout((128, 128), 1, rows, two_ctas=True)
    total = blackwell.allocate_tensor_memory(gl.float32, [512, 128], layout)
    blackwell.tcgen05_mma(a, b, total, use_acc=False, multicast=MULTICAST, mbarriers=[done])
    mbarrier.wait(done, 0)
    product = total.load()
    at = gl.arange(0, 512)[:, None] * 128 + gl.arange(0, 128)[None, :]
    gl.store(out + gl.set_auto_layout(at, total.get_reg_layout()), product)


@pytest.mark.parametrize("multicast", [False, True])
def test_a_dot_across_pairs_of_ctas(multicast):
    x, out = integers(-2, 3, 512, 64, dtype="f16"), empty((512, 128))
    options = {"MULTICAST": multicast, "num_ctas": 4, "arch": "sm_100"}
    launch(paired_kernel, (1,), x, out, **options).run_every_module()
    assert (read(out) == read(x) @ read(x)[:128].reshape(64, 128)).all()


@gluon.jit
def packed_kernel(x, out):
    i = gl.arange(0, 256, gl.BlockedLayout([2], [32], [4], [0]))
    v = gl.load(x + i)
    gl.store(out + i, blackwell.fma2(v, blackwell.sub2(v, 1.0), blackwell.mul2(v, 3.0)))


def test_arithmetic_on_pairs():
    x, out = integers(-9, 9, 256, dtype="f32"), empty((256,))
    launch(packed_kernel, (1,), x, out, arch="sm_100").run_every_module()
    assert (read(out) == read(x) * (read(x) + 2)).all()
