import numpy as np
import pytest
import torch

from passblame_runner import standin
from passblame_runner.semantics.model import UNWRITTEN_WORD


@pytest.mark.parametrize(
    "make",
    [
        lambda like: torch.empty(7, dtype=torch.uint8, device="cuda"),
        lambda like: torch.empty_strided((2, 2), (4, 1), device="cuda"),
        lambda like: like.new_empty(3),
        torch.empty_like,
    ],
)
def test_memory_with_no_value_is_recognisable(make):
    like = torch.zeros(5, device="cuda")
    fresh = make(like)
    address, data = standin.host_bytes(fresh)
    assert address % 16 == 0
    assert data.tobytes() == (UNWRITTEN_WORD.to_bytes(4, "little") * 9)[: data.size]
    assert standin.is_fresh(fresh[1:])
    assert not any(map(standin.is_fresh, (like, fresh + 1, torch.empty(3))))


def test_host_bytes_are_the_whole_storage_itself():
    t = torch.zeros(4, device="cuda")
    address, data = standin.host_bytes(t[2:])
    data.view(np.float32)[0] = 3
    assert (address, data.size, t[0].item()) == (t.data_ptr(), 16, 3)
    t.resize_(100)
    assert standin.host_bytes(t)[1].size == 400


def test_an_address_finds_its_storage_while_that_lives():
    tensors = [torch.full((8,), i, dtype=torch.uint8, device="cuda") for i in range(3)]
    addresses = [t[1:].data_ptr() for t in tensors]
    for _ in range(3000):
        torch.empty(100, device="cuda").data_ptr()
    start, data, fresh = standin.find_storage(addresses[2])
    assert (start, data.tolist(), fresh) == (addresses[2] - 1, [2] * 8, False)
    assert standin.find_storage(start + 8) is None
    del tensors[0]
    assert standin.find_storage(addresses[0]) is None
    host = torch.ones(4)
    assert standin.find_storage(host.data_ptr()) is None


def test_memory_is_counted():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    t = torch.zeros(1024, device="cuda")
    assert torch.cuda.memory_allocated() == before + 4096
    del t
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() == before + 4096
    free, total = torch.cuda.mem_get_info()
    assert total - free == before


def test_too_large_a_tensor_is_refused_before_it_is_filled(monkeypatch):
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(1 << 20, 1 << 20, device="cuda")
    monkeypatch.setattr(standin.memory, "_available", lambda: 1 << 20)
    with pytest.raises(standin.Unsupported, match=r"1\.00 GiB"):
        torch.randn(1 << 28, device="cuda")
