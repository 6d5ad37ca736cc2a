"""Which half of a ring each record lands in, and the ring turned by half."""

from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

RECORDS, SLOTS, FIRST = 40, 16, 13
STRIDE = 5


@T.prim_func(s_tir=True)
def in_low_half(out: T.Buffer((RECORDS,), "int32")):
    for i in range(RECORDS):
        with T.sblock("mark"):
            n = T.axis.spatial(RECORDS, i)
            out[n] = T.Select((n * STRIDE + FIRST) % SLOTS < SLOTS // 2, 1, 0)


@I.ir_module
class HalfTurn:
    @R.function
    def main(ring: R.Tensor((SLOTS,), "float32")):
        with R.dataflow():
            halves = R.split(ring, 2)
            turned = R.concat((halves[1], halves[0]))
            R.output(turned)
        return turned


@T.prim_func(s_tir=True)
def half_turn_on_gpu(ring: T.Buffer((SLOTS,), "float32")):
    T.launch_thread("blockIdx.x", 1)
    slot = T.launch_thread("threadIdx.x", SLOTS)
    copy = T.alloc_buffer((SLOTS,), "float32", scope="shared.dyn")
    copy[slot] = ring[slot]
    ring[slot] = copy[(slot + SLOTS // 2) % SLOTS]
