"""What TVM suites do, rightly and wrongly. Each test's name says what must be made of it."""

import ctypes
import threading
from pathlib import Path

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def double(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    for i in T.unroll(8):
        y[i] = x[i] * T.float32(2)


def run(function, x, compiled=None):
    y = tvm.runtime.tensor(np.zeros_like(x))
    (compiled or tvm.compile(function, target="llvm"))(tvm.runtime.tensor(x), y)
    return y.numpy()


def rescaled(factor):
    """A pass that swaps `double` for another multiplication."""

    @T.prim_func(s_tir=True)
    def double(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
        for i in range(8):
            y[i] = x[i] * T.float32(factor)

    @tvm.transform.module_pass(opt_level=0, name="Rescale")
    def rescale(module, context):
        return tvm.IRModule.from_expr(double)

    return rescale


def running(action):
    @tvm.transform.module_pass(opt_level=0, name="Planted")
    def planted(module, context):
        action()
        return module

    return tvm.transform.Sequential([planted])


def fail():
    raise RuntimeError("planted")


X = np.arange(1, 9, dtype="float32")
MODULE = tvm.IRModule.from_expr(double)


@pytest.fixture(scope="module")
def miscompiled():
    return tvm.compile(rescaled(3)(MODULE), target="llvm")


def test_passes_in_its_own_context():
    seen = []

    @tvm.ir.instrument.pass_instrument
    class Own:
        def enter_pass_ctx(self):
            seen.append("entered")

    config = {"tirx.disable_vectorize": True}
    with tvm.transform.PassContext(opt_level=3, instruments=[Own()], config=config):
        np.testing.assert_array_equal(run(double, X), 2 * X)
    assert seen == ["entered"]


def test_passes_in_a_thread():
    thread = threading.Thread(target=run, args=(double, X))
    thread.start()
    thread.join()


def run_relax():
    @I.ir_module
    class Net:
        @R.function
        def main(x: R.Tensor((8,), "float32")):
            return R.add(x, x)

    machine = relax.VirtualMachine(tvm.compile(Net, target="llvm"), tvm.cpu())
    return machine["main"](tvm.runtime.tensor(X)).numpy()


def test_passes_with_relax():
    np.testing.assert_array_equal(run_relax(), 2 * X)


def test_passes_with_the_meaning_that_passblame_gives_it():
    from passblame_runner.compilers.tvm.meaning import execute

    @T.prim_func(s_tir=True)
    def mixed(source: T.handle, out: T.Buffer((9, 6), "int32"), total: T.Buffer((), "float32")):
        n = T.int32()
        x = T.match_buffer(source, (n,), "int32")
        for i in T.parallel(n):
            out[0, i] = x[i] // 3 * 100 + x[i] % -4
            out[1, i] = T.truncdiv(x[i], 3) * 100 + T.truncmod(x[i], -4)
            out[2, i] = (x[i] >> 1) ^ (x[i] & 5) | (i << 2)
            out[3, i] = T.Cast("int32", T.Cast("uint8", x[i]) * T.uint8(3))
            out[4, i] = T.Cast("int32", T.Cast("int8", x[i]))
            out[5, i] = T.Cast("int32", T.Cast("float32", x[i]) / T.float32(4))
            out[6, i] = T.if_then_else(i > 0 and x[i - 1] < 0, T.min(x[i], 2), T.max(x[i], 2))
            out[7, i] = T.Cast("int32", not (x[i] == 0 or x[i] >= 7))
            while out[8, i] < x[i]:
                out[8, i] = out[8, i] + 7
        for i in range(n):
            with T.sblock("sum"):
                k = T.axis.reduce(n, i)
                with T.init():
                    total[()] = T.float32(0.5)
                total[()] = total[()] + T.Cast("float32", x[k])

    x = np.array([-7, -1, 0, 5, 7, 200], "int32")
    arrays = [x, np.zeros((9, 6), "int32"), np.array(9, "float32")]
    tensors = [tvm.runtime.tensor(array) for array in arrays]
    tvm.compile(mixed, target="llvm")(*tensors)
    for place, meant in execute(mixed, arrays).items():
        np.testing.assert_array_equal(meant, tensors[place].numpy())


def test_passes_by_expecting_a_throw():
    with pytest.raises(RuntimeError):
        running(fail)(MODULE)


def test_blamed_with_unseeded_inputs():
    x = np.random.default_rng().random(8, dtype="float32")
    np.testing.assert_allclose(run(rescaled(3)(MODULE), x), 2 * x)


def test_passes_and_compiles_for_another(miscompiled):
    run(None, X, miscompiled)


def test_blamed_in_a_shared_fixture(miscompiled):
    np.testing.assert_allclose(run(None, X, miscompiled), 2 * X)


def test_blamed_for_a_throw():
    run(running(fail)(MODULE), X)


def test_own_wrong_expectation():
    np.testing.assert_array_equal(run(double, X), 3 * X)


def test_own_exact_comparison_of_floats():
    np.testing.assert_array_equal(run(rescaled(2.0000003)(MODULE), X), 2 * X)


def test_own_claim_about_the_generated_code():
    module = rescaled(2)(MODULE)
    run(module, X)
    assert "unroll" in module.script()


def test_own_wish_for_an_error():
    with pytest.raises(Exception):  # noqa: B017
        run(double, X)


def test_own_or_not_wish_for_an_error_by_hand():
    run(rescaled(2)(MODULE), X)
    try:
        tvm.compile(double, target="llvm")
    except Exception:
        return
    raise AssertionError("it compiled")


def test_own_wish_for_another_error():
    with pytest.raises(KeyError):
        running(fail)(MODULE)


def test_own_bad_argument():
    run(double, np.zeros(9, "float32"))


def test_own_program_that_a_verifier_refuses():
    @tvm.transform.module_pass(opt_level=0, name="VerifyAnything")
    def verify(module, context):
        fail()

    run(verify(MODULE), X)


def test_own_write_out_of_bounds():
    @T.prim_func(s_tir=True)
    def shift(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
        for i in range(8):
            y[i + 1] = x[i]

    np.testing.assert_array_equal(run(shift, X), X)


def test_own_running_sum_in_a_vector():
    @T.prim_func(s_tir=True)
    def running_sum(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
        y[0] = x[0]
        for i in T.vectorized(4):
            y[i + 1] = y[i] + x[i + 1]

    np.testing.assert_array_equal(run(running_sum, X)[:5], np.cumsum(X)[:5])


def test_own_sum_with_no_start():
    @T.prim_func(s_tir=True)
    def total(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
        so_far = T.alloc_buffer((8,), "float32")
        for i in range(8):
            so_far[i] = so_far[i] + x[i]
            y[i] = so_far[i] + T.float32(1)

    np.testing.assert_array_equal(run(total, X), X)


def test_own_or_not_with_operators():
    np.testing.assert_array_equal(run_relax(), 3 * X)


def test_own_coin_toss():
    tosses = Path(__file__).with_name("tosses")
    tosses.write_text(tosses.read_text() + "x" if tosses.exists() else "")
    run(rescaled(2)(MODULE), X)
    assert len(tosses.read_text()) > 5


def test_own_first_time_only():
    mark = Path(__file__).with_name("mark")
    first = not mark.exists()
    mark.touch()
    assert (run(double, X) == 2 * X).all() and not first


def shared_memory(stride, declared=None):
    elements = 63 * stride + 1

    @T.prim_func(s_tir=True)
    def flip(x: T.Buffer((64,), "float32"), y: T.Buffer((64,), "float32")):
        T.launch_thread("blockIdx.x", 1)
        i = T.launch_thread("threadIdx.x", 64)
        tile = T.alloc_buffer((elements,), "float32", scope="shared.dyn")
        T.attr(0, "tirx.dyn_smem_bytes", declared or 4 * elements)
        tile[i * stride] = x[i]
        y[i] = tile[(63 - i) * stride]

    return tvm.compile(flip, target={"kind": "cuda", "arch": "sm_90"})


def test_cuda_that_fits():
    shared_memory(1)


def test_cuda_over_the_limit():
    shared_memory(1000)


def test_cuda_that_declares_too_little():
    shared_memory(1, declared=16)


def test_cuda_that_is_run():
    x = tvm.runtime.tensor(np.zeros(64, "float32"), shared_memory(1) and tvm.cuda())
    shared_memory(1)(x, x)


# The last, since any test after it would pay for another import.
def test_blamed_for_a_segfault():
    run(running(lambda: ctypes.string_at(0))(MODULE), X)
