"""Symmetric int8 quantisation, with a scale for each group of a row."""

import torch
import triton
import triton.language as tl


@triton.jit
def quantise_kernel(
    x_ptr, q_ptr, scale_ptr, stride_x, stride_q, stride_scale, n, GROUP: tl.constexpr
):
    row = tl.program_id(0)
    group = tl.program_id(1)
    cols = group * GROUP + tl.arange(0, GROUP)
    x = tl.load(x_ptr + row * stride_x + cols, mask=cols < n, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(x), axis=0), 1e-8) / 127.0
    q = tl.floor(x / scale + 0.5)
    tl.store(q_ptr + row * stride_q + cols, q.to(tl.int8), mask=cols < n)
    tl.store(scale_ptr + row * stride_scale + group, scale)


def quantise(x, group):
    m, n = x.shape
    groups = triton.cdiv(n, group)
    q = torch.empty(m, n, dtype=torch.int8, device=x.device)
    scales = torch.empty(m, groups, dtype=torch.float32, device=x.device)
    quantise_kernel[(m, groups)](
        x, q, scales, x.stride(0), q.stride(0), scales.stride(0), n, GROUP=group, num_warps=2
    )
    return q, scales


def test_quantise():
    torch.manual_seed(0)
    x = (0.2 * torch.randn(13, 330)).half()
    q, scales = quantise(x.cuda(), 128)

    groups = torch.nn.functional.pad(x.float(), (0, 54)).view(13, 3, 128)
    expected = groups.abs().amax(2) / 127
    rounded = (groups / expected[:, :, None]).round().flatten(1)[:, :330]
    torch.testing.assert_close(scales.cpu(), expected, atol=0, rtol=1e-5)
    # A tie may round either way.
    torch.testing.assert_close(q.cpu().float(), rounded, atol=1, rtol=0)
