import torch
import triton
import triton.language as tl


@triton.jit
def mx_linear_kernel(w_ptr, scale_ptr, x_ptr, out_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    tile = i[:, None] * N + i[None, :]
    groups = tl.arange(0, N // 32)
    scale = tl.load(scale_ptr + i[:, None] * (N // 32) + groups[None, :])
    y = tl.dot_scaled(tl.load(w_ptr + tile), scale, "e4m3", tl.load(x_ptr + tile), None, "bf16")
    tl.store(out_ptr + tile, y)


def test_low_end_of_the_scale_range():
    torch.manual_seed(0)
    n = 64
    w = torch.randint(2, 9, (n, n), device="cuda").float()
    scale = torch.randint(0, 4, (n, n // 32), device="cuda").to(torch.uint8)
    x = (torch.randint(1, 5, (n, n), device="cuda").double() * 2.0**120).to(torch.bfloat16)
    out = torch.empty(n, n, device="cuda")
    mx_linear_kernel[(1,)](w.to(torch.float8_e4m3fn), scale, x, out, N=n)
    factor = torch.exp2(scale.double() - 127).repeat_interleave(32, dim=1)
    torch.testing.assert_close(
        out, ((w.double() * factor) @ x.double()).float(), atol=1e-2, rtol=1e-2
    )
