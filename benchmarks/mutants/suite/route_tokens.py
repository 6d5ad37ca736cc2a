"""Sorts each sequence's tokens by expert. Warps pass cursors and slots through global memory."""

import torch
import triton
import triton.language as tl


@triton.jit
def route_kernel(
    expert_ptr,
    weight_ptr,
    cursor_ptr,
    order_ptr,
    sorted_ptr,
    stride_row,
    stride_cursor,
    n,
    EXPERTS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    base = tl.program_id(0) * stride_row
    cursor_ptr += tl.program_id(0) * stride_cursor
    tokens = tl.arange(0, BLOCK)
    inside = tokens < n
    expert = tl.load(expert_ptr + base + tokens, mask=inside, other=-1)
    experts = tl.arange(0, EXPERTS)
    counts = tl.sum((expert[:, None] == experts[None, :]).to(tl.int32), axis=0)
    tl.store(cursor_ptr + experts, tl.cumsum(counts, axis=0) - counts)
    tl.debug_barrier()
    slot = tl.atomic_add(cursor_ptr + expert, 1, mask=inside)
    tl.store(order_ptr + base + slot, tokens, mask=inside)
    tl.debug_barrier()
    source = tl.load(order_ptr + base + tokens, mask=inside, other=0)
    weight = tl.load(weight_ptr + base + source, mask=inside, other=0.0)
    tl.store(sorted_ptr + base + tokens, weight, mask=inside)


def route(expert, weight, experts):
    m, n = expert.shape
    cursors = torch.empty(m, experts, dtype=torch.int32, device=expert.device)
    order, weights = torch.empty_like(expert), torch.empty_like(weight)
    block = triton.next_power_of_2(n)
    route_kernel[(m,)](
        expert,
        weight,
        cursors,
        order,
        weights,
        expert.stride(0),
        cursors.stride(0),
        n,
        EXPERTS=experts,
        BLOCK=block,
        num_warps=8,
    )
    return order, weights


def test_route_tokens():
    torch.manual_seed(0)
    expert, weight = torch.randint(0, 8, (5, 411), dtype=torch.int32), torch.rand(5, 411)
    order, weights = route(expert.cuda(), weight.cuda(), 8)
    # The order within an expert is open.
    order = order.cpu().long()
    assert torch.equal(order.sort(1).values, torch.arange(411).expand(5, 411))
    assert torch.equal(expert.gather(1, order), expert.sort(1).values)
    assert torch.equal(weights.cpu(), weight.gather(1, order))
