import torch
import triton
import triton.language as tl


@triton.jit
def project_kernel(act_ptr, weight_ptr, out_ptr, depth, TILE: tl.constexpr, STEP: tl.constexpr):
    i = tl.arange(0, TILE)
    offs = i[:, None] * depth + tl.arange(0, STEP)[None, :]
    acc = tl.zeros([TILE, TILE], tl.float32)
    for k in range(0, depth, STEP):
        act = tl.load(act_ptr + offs + k).to(tl.float32)
        weight = tl.load(weight_ptr + offs + k)
        acc = tl.dot(act, tl.trans(weight), acc, input_precision="tf32x3")
    tl.store(out_ptr + i[:, None] * TILE + i[None, :], acc)


def test_projection():
    torch.manual_seed(0)
    act = torch.randn(128, 256, device="cuda").to(torch.bfloat16)
    weight = torch.randn(128, 256, device="cuda")
    out = torch.empty(128, 128, device="cuda")
    project_kernel[(1,)](act, weight, out, 256, TILE=128, STEP=64, num_warps=8, num_stages=4)
    torch.testing.assert_close(
        out, (act.double() @ weight.double().T).float(), atol=1e-3, rtol=1e-3
    )
