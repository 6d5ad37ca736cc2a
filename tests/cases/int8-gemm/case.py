import torch
import triton
import triton.language as tl


@triton.jit
def gemm_kernel(a_ptr, b_ptr, c_ptr, M, N, K, TILE: tl.constexpr, STEP: tl.constexpr):
    a = tl.make_tensor_descriptor(a_ptr, [M, K], [K, 1], [TILE, STEP])
    b = tl.make_tensor_descriptor(b_ptr, [K, N], [N, 1], [STEP, TILE])
    c = tl.make_tensor_descriptor(c_ptr, [M, N], [N, 1], [TILE, TILE])
    row = tl.program_id(0) * TILE
    col = tl.program_id(1) * TILE
    acc = tl.zeros([TILE, TILE], tl.int32)
    for k in tl.range(0, K, STEP, warp_specialize=True):
        acc = tl.dot(a.load([row, k]), b.load([k, col]), acc, out_dtype=tl.int32)
    c.store([row, col], acc)


def test_gemm():
    torch.manual_seed(0)
    triton.set_allocator(
        lambda size, align, stream: torch.empty(size, dtype=torch.int8, device="cuda")
    )
    a = torch.randint(-8, 8, (128, 256), dtype=torch.int8, device="cuda")
    b = torch.randint(-8, 8, (256, 128), dtype=torch.int8, device="cuda")
    c = torch.empty(128, 128, dtype=torch.int32, device="cuda")
    gemm_kernel[(1, 1)](a, b, c, 128, 128, 256, TILE=128, STEP=64)
    torch.testing.assert_close(c, (a.double() @ b.double()).to(torch.int32))
