"""Pool a user's history of events into one vector."""

import torch
import triton
import triton.language as tl


@triton.jit
def pool_kernel(hist_ptr, bias_ptr, out_ptr, n_sessions, n_events, DIM: tl.constexpr):
    d = tl.arange(0, DIM)
    pooled = tl.zeros([DIM], tl.float32)
    if n_sessions == 0:
        # Cold start: callers always pass at least one default event.
        tl.assume(n_events > 0)
        pooled = tl.load(bias_ptr + d) / n_events
    else:
        for s in tl.range(0, n_sessions, flatten=True):
            for e in range(n_events):
                pooled += tl.load(hist_ptr + (s * 8 + e) * DIM + d)
    tl.store(out_ptr + d, pooled)


def pool(history, bias, n_events):
    """Sum the first `n_events` of each session. `history` is [sessions, 8, dim]."""
    out = torch.empty_like(bias)
    pool_kernel[(1,)](history, bias, out, history.shape[0], n_events, DIM=bias.numel())
    return out
