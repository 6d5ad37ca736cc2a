"""A cumulative sum over time, a chunk at a time, as linear attention does for its gates."""

import torch
import triton
import triton.language as tl


@triton.jit
def scan_kernel(
    x_ptr,
    out_ptr,
    stride_batch,
    stride_time,
    steps,
    n,
    BLOCK_T: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    cols = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    base = tl.program_id(1) * stride_batch
    carried = tl.zeros((BLOCK_N,), dtype=tl.float32)
    for start in range(0, steps, BLOCK_T):
        times = start + tl.arange(0, BLOCK_T)[:, None]
        offsets = base + times * stride_time + cols
        inside = (times < steps) & (cols < n)
        x = tl.load(x_ptr + offsets, mask=inside, other=0.0).to(tl.float32)
        tl.store(out_ptr + offsets, tl.cumsum(x, axis=0) + carried[None, :], mask=inside)
        carried += tl.sum(x, axis=0)


def scan(x):
    batch, steps, n = x.shape
    out = torch.empty(batch, steps, n, dtype=torch.float32, device=x.device)
    block = 16
    scan_kernel[(triton.cdiv(n, block), batch)](
        x, out, x.stride(0), x.stride(1), steps, n, BLOCK_T=32, BLOCK_N=block, num_warps=4
    )
    return out


def test_scan():
    torch.manual_seed(0)
    x = torch.nn.functional.logsigmoid(torch.randn(2, 141, 40)).half()
    out = scan(x.cuda())
    torch.testing.assert_close(out.cpu(), x.double().cumsum(1).float(), atol=1e-4, rtol=1e-4)
