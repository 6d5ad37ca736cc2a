import torch
import triton
import triton.language as tl


@triton.jit
def mean_kernel(x_ptr, out_ptr, n_cols, ROWS: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cols = tl.arange(0, STEP)
    total = tl.zeros([ROWS], tl.float32)
    for at in range(0, n_cols, STEP):
        x = tl.load(
            x_ptr + rows[:, None] * n_cols + (at + cols)[None, :],
            mask=(at + cols)[None, :] < n_cols,
            other=0.0,
        )
        total += tl.sum(x, axis=1)
    tl.store(out_ptr + rows, total / n_cols)


def test_mean():
    torch.manual_seed(0)
    x = torch.randn(16, 1200, device="cuda") * 100
    out = torch.empty(16, device="cuda")
    mean_kernel[(2,)](x, out, 1200, ROWS=8, STEP=128)
    torch.testing.assert_close(out, x.mean(1), atol=1e-3, rtol=1e-4)
