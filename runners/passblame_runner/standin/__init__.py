"""Makes torch answer as if one CUDA GPU were present. Importing this package imports torch.

A device tensor is an ordinary CPU tensor whose storage carries a mark (`memory`). One torch
function mode (`mode`) answers for the mark and hands it on to results. Below that mode torch sees
only CPU tensors, so it needs no CUDA support and the C++ side behaves as it always does.
"""

import torch

from passblame_runner.gpus import Gpu
from passblame_runner.standin import (
    attention,
    autograd,
    borders,
    constructors,
    cuda_api,
    dynamo,
    eager,
    fakes,
    generators,
    inductor,
    library,
    memory,
    mode,
    precision,
    processes,
    tensors,  # noqa: F401  (its rules)
)
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import find_storage, host_bytes, is_device, is_fresh, is_shared
from passblame_runner.standin.not_judged import begin_test, excuse, gaps

__all__ = [
    "Unsupported",
    "begin_test",
    "excuse",
    "find_storage",
    "gaps",
    "host_bytes",
    "install",
    "is_device",
    "is_fresh",
    "is_shared",
    "seed",
]


def install(gpu: Gpu, scratch: str) -> None:
    """Turn the stand-in on for the rest of the process, before any other code uses torch."""
    if memory.usage.capacity:
        raise RuntimeError("the stand-in GPU is already installed")
    memory.install(gpu.memory)
    cuda_api.install(gpu)
    processes.install(gpu, scratch)
    for part in (generators, constructors, autograd, precision, library, borders, eager):
        part.install()
    for part in (fakes, dynamo, inductor, attention, mode):
        part.install()


def seed(value: int) -> None:
    """Seed the CPU's generator and the device's."""
    torch.default_generator.manual_seed(value)
    generators.default.manual_seed(value)
