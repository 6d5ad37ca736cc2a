import subprocess

import pytest
import torch

from passblame_runner.standin import Unsupported


def test_it_is_one_h100():
    properties = torch.cuda.get_device_properties("cuda")
    assert torch.cuda.is_available()
    assert (torch.cuda.device_count(), torch.cuda.current_device()) == (1, 0)
    assert torch.cuda.get_device_capability() == (properties.major, properties.minor) == (9, 0)
    assert "H100" in torch.cuda.get_device_name(0)
    assert properties.multi_processor_count == 132
    assert (properties.clock_rate, properties.memory_clock_rate) == (1_980_000, 2_619_000)
    assert properties.memory_bus_width == 5120
    assert properties.shared_memory_per_block_optin == 227 * 1024
    assert torch.version.cuda
    assert torch.version.hip is None


def test_it_is_the_accelerator():
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.accelerator.current_stream() == torch.cuda.current_stream()
    assert torch.get_device_module() is torch.cuda


def test_the_device_context():
    t = torch.ones(1, device="cuda")
    with torch.cuda.device(t.device), torch.cuda.device_of(t), torch.cuda.device(None):
        torch.cuda.set_device(0)
        assert torch.cuda.current_device() == 0
    with pytest.raises(Unsupported), torch.cuda.device(1):
        pass


@pytest.mark.parametrize("module", [torch.cuda, torch])
def test_streams_and_events(module):
    side = module.Stream()
    start, end = module.Event(enable_timing=True), module.Event(enable_timing=True)
    start.record()
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        torch.ones(1, device="cuda").record_stream(side)
    torch.cuda.current_stream().wait_stream(side)
    side.record_event(end).synchronize()
    assert torch.cuda.current_stream().cuda_stream == 0
    assert side.device.type == "cuda"
    assert start.elapsed_time(end) > 0


def test_backend_flags():
    torch.backends.cuda.matmul.allow_tf32 = False
    assert torch.backends.cudnn.is_available()
    assert torch.backends.cudnn.version() >= 90000
    q = torch.randn(1, 1, 4, 8, device="cuda", dtype=torch.half)
    for backend in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"):
        chosen = getattr(torch.nn.attention.SDPBackend, backend)
        with torch.backends.cudnn.flags(enabled=False), torch.nn.attention.sdpa_kernel(chosen):
            assert torch.nn.functional.scaled_dot_product_attention(q, q, q).is_cuda


def test_graphs_are_not_judged():
    with pytest.raises(Unsupported, match="graphs"):
        torch.cuda.CUDAGraph()


def test_nvidia_smi_agrees_with_torch():
    def ask(*arguments):
        return subprocess.check_output(["nvidia-smi", *arguments], text=True).strip()

    name, query = torch.cuda.get_device_name(), "--query-gpu=name,compute_cap,memory.total"
    assert name in ask()
    assert ask(query, "--format=csv,noheader,nounits") == f"{name}, 9.0, 81559"
    assert ask(query, "--format=csv").splitlines()[1].endswith("81559 MiB")
