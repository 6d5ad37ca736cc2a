import numpy as np
import tvm
from kernels import ring
from tvm import relax


def test_records_in_the_low_half():
    out = tvm.runtime.tensor(np.full(ring.RECORDS, -1, "int32"))
    tvm.compile(ring.in_low_half, target="llvm")(out)
    slots = (np.arange(ring.RECORDS) * ring.STRIDE + ring.FIRST) % ring.SLOTS
    np.testing.assert_array_equal(out.numpy(), slots < ring.SLOTS // 2)


def test_half_turn():
    values = np.arange(ring.SLOTS, dtype="float32")
    machine = relax.VirtualMachine(tvm.compile(ring.HalfTurn, target="llvm"), tvm.cpu())
    turned = machine["main"](tvm.runtime.tensor(values))
    np.testing.assert_array_equal(turned.numpy(), np.roll(values, ring.SLOTS // 2))


def test_half_turn_waits_for_its_copy():
    built = tvm.compile(ring.half_turn_on_gpu, target={"kind": "cuda", "arch": "sm_90"})
    assert "__syncthreads" in built.mod.imports[0].inspect_source("cuda")
