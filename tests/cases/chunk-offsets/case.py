import torch
import triton
import triton.language as tl


@triton.jit
def chunk_offsets_kernel(
    w_ptr, start_ptr, total_ptr, n_chunks, ROWS: tl.constexpr, CHUNK: tl.constexpr
):
    rows = tl.arange(0, ROWS)
    cols = tl.arange(0, CHUNK)
    seen = tl.zeros([ROWS], tl.float32)
    for c in range(n_chunks):
        tl.store(start_ptr + rows * n_chunks + c, seen)
        w = tl.load(w_ptr + (rows[:, None] * n_chunks + c) * CHUNK + cols[None, :])
        seen += tl.sum(w, axis=1)
    tl.store(total_ptr + rows, seen)


def test_chunk_offsets():
    torch.manual_seed(0)
    w = torch.rand(8, 3, 128, device="cuda")
    start = torch.empty(8, 3, device="cuda")
    total = torch.empty(8, device="cuda")
    chunk_offsets_kernel[(1,)](w, start, total, 3, ROWS=8, CHUNK=128)
    mass = w.sum(2)
    torch.testing.assert_close(total, mass.sum(1), atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(start, mass.cumsum(1) - mass, atol=1e-3, rtol=1e-4)
