"""A pipelined loop that has nothing to do, so that it needs no torch and no memory."""

import triton
import triton.language as tl


class Nothing:
    dtype = tl.float32

    def data_ptr(self):
        return 0


@triton.jit
def double(data, blocks, STAGES: tl.constexpr):
    for block in tl.range(blocks, num_stages=STAGES):
        at = data + block * 512 + tl.arange(0, 512)
        tl.store(at, 2 * tl.load(at))


def test_double():
    double[(1,)](Nothing(), 0, 4)
