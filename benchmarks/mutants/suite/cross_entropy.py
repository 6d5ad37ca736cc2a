"""Cross entropy with an online softmax, which overwrites the logits with their gradient."""

import torch
import triton
import triton.language as tl


@triton.jit
def cross_entropy_kernel(
    logits_ptr, target_ptr, loss_ptr, stride_row, n, scale, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * stride_row
    target = tl.load(target_ptr + row)
    kept = target >= 0
    chosen = tl.load(logits_ptr + target, mask=kept, other=0.0).to(tl.float32)
    peak = float("-inf")
    total = 0.0
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(logits_ptr + cols, mask=cols < n, other=float("-inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(x, axis=0))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(x - higher), axis=0)
        peak = higher
    log_total = peak + tl.log(total)
    tl.store(loss_ptr + row, tl.where(kept, log_total - chosen, 0.0))

    tl.debug_barrier()
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(logits_ptr + cols, mask=cols < n, other=0.0).to(tl.float32)
        gradient = tl.where(kept, tl.exp(x - log_total) * scale, 0.0)
        tl.store(logits_ptr + cols, gradient, mask=cols < n)
    # Another warp may have written the target's element just now.
    tl.debug_barrier()
    tl.store(logits_ptr + target, (tl.exp(chosen - log_total) - 1.0) * scale, mask=kept)


def cross_entropy(logits, target, scale):
    m, n = logits.shape
    loss = torch.empty(m, dtype=torch.float32, device=logits.device)
    cross_entropy_kernel[(m,)](
        logits, target, loss, logits.stride(0), n, scale, BLOCK=512, num_warps=8
    )
    return loss, logits


def test_cross_entropy():
    torch.manual_seed(0)
    logits = (2 * torch.randn(19, 1500)).bfloat16()
    target = torch.randint(0, 1500, (19,))
    target[3], target[7], target[11] = -100, 0, 1499
    x = logits.float().requires_grad_()
    expected = torch.nn.functional.cross_entropy(x, target, reduction="none")
    (expected.sum() / 18).backward()

    loss, gradient = cross_entropy(logits.cuda(), target.cuda(), 1 / 18)
    torch.testing.assert_close(loss.cpu(), expected.detach(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(gradient.cpu().float(), x.grad, atol=1e-7, rtol=2e-2)
