import torch
import triton
import triton.language as tl


@triton.jit
def zero_kernel(
    group_ptr, own_ptr, out_ptr, n_groups, shift, CHANNELS: tl.constexpr, GROUP: tl.constexpr
):
    ch = tl.arange(0, CHANNELS)
    group = ch // GROUP
    # Calibrated groups share one zero point; the other channels keep their own.
    own = tl.load(own_ptr + ch)
    zero = tl.load(group_ptr + group, mask=group < n_groups, other=own)
    tl.store(out_ptr + ch, zero + shift)


def test_zero_points():
    torch.manual_seed(0)
    shared = torch.randint(-100, 100, (20,), dtype=torch.int32, device="cuda")
    own = torch.randint(-100, 100, (512,), dtype=torch.int32, device="cuda")
    out = torch.empty_like(own)
    zero_kernel[(1,)](shared, own, out, 20, 128, CHANNELS=512, GROUP=16)
    torch.testing.assert_close(out, torch.cat([shared.repeat_interleave(16), own[320:]]) + 128)
