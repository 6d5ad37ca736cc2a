"""Layer norm, whose backward pass sums the weight's gradient behind locks."""

import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(
    x_ptr, w_ptr, b_ptr, y_ptr, mean_ptr, rstd_ptr, stride_x, stride_y, n, eps, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride_x + cols, mask=cols < n, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / n
    centred = tl.where(cols < n, x - mean, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred, axis=0) / n + eps)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)
    w = tl.load(w_ptr + cols, mask=cols < n, other=0.0)
    b = tl.load(b_ptr + cols, mask=cols < n, other=0.0)
    tl.store(y_ptr + row * stride_y + cols, centred * rstd * w + b, mask=cols < n)


@triton.jit
def backward_kernel(
    x_ptr,
    w_ptr,
    dy_ptr,
    mean_ptr,
    rstd_ptr,
    dx_ptr,
    dw_ptr,
    lock_ptr,
    stride_x,
    stride_dy,
    stride_dx,
    stride_dw,
    n,
    groups,
    BLOCK: tl.constexpr,
):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    inside = cols < n
    x = tl.load(x_ptr + row * stride_x + cols, mask=inside, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row * stride_dy + cols, mask=inside, other=0.0).to(tl.float32)
    w = tl.load(w_ptr + cols, mask=inside, other=0.0).to(tl.float32)
    rstd = tl.load(rstd_ptr + row)
    normed = (x - tl.load(mean_ptr + row)) * rstd
    wdy = w * dy
    along = tl.sum(normed * wdy, axis=0) / n
    shift = tl.sum(wdy, axis=0) / n
    tl.store(dx_ptr + row * stride_dx + cols, (wdy - normed * along - shift) * rstd, mask=inside)

    group = row % groups
    partial = dw_ptr + group * stride_dw + cols
    while tl.atomic_cas(lock_ptr + group, 0, 1) == 1:
        pass
    tl.store(partial, tl.load(partial, mask=inside, other=0.0) + dy * normed, mask=inside)
    # One thread releases the lock, so every warp must have stored by then.
    tl.debug_barrier()
    tl.atomic_xchg(lock_ptr + group, 0)


def layer_norm(x, w, b, dy):
    m, n = x.shape
    groups = 4
    y, dx = x.new_empty(m, n), x.new_empty(m, n)
    mean = torch.empty(m, dtype=torch.float32, device=x.device)
    rstd = torch.empty(m, dtype=torch.float32, device=x.device)
    dw = torch.zeros(groups, n, dtype=torch.float32, device=x.device)
    locks = torch.zeros(groups, dtype=torch.int32, device=x.device)
    block = triton.next_power_of_2(n)
    forward_kernel[(m,)](
        x, w, b, y, mean, rstd, x.stride(0), y.stride(0), n, 1e-5, BLOCK=block, num_warps=4
    )
    backward_kernel[(m,)](
        x,
        w,
        dy,
        mean,
        rstd,
        dx,
        dw,
        locks,
        x.stride(0),
        dy.stride(0),
        dx.stride(0),
        dw.stride(0),
        n,
        groups,
        BLOCK=block,
        num_warps=4,
    )
    return y, dx, dw.sum(0)


def test_layer_norm():
    torch.manual_seed(0)
    wide = (0.5 * torch.randn(37, 320) - 2.3).half()
    w, b = torch.rand(300).half(), torch.rand(300).half()
    dy = (0.1 * torch.randn(37, 300)).half()
    y, dx, dw = layer_norm(wide.cuda()[:, :300], w.cuda(), b.cuda(), dy.cuda())

    x, w = wide[:, :300].float().requires_grad_(), w.float().requires_grad_()
    expected = torch.nn.functional.layer_norm(x, (300,), w, b.float())
    (expected * dy.float()).sum().backward()
    torch.testing.assert_close(y.cpu().float(), expected.detach(), atol=1e-2, rtol=0)
    torch.testing.assert_close(dx.cpu().float(), x.grad, atol=1e-2, rtol=0)
    torch.testing.assert_close(dw.cpu(), w.grad, atol=1e-2, rtol=0)
