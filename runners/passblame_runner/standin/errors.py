"""What the stand-in raises in place of a wrong answer, and what others raise for want of CUDA."""

import re
from pathlib import Path

import torch


class Unsupported(Exception):
    """The test is not judged. The message completes "needs a real GPU: "."""


# What torch and its neighbours say when they reach for a part of CUDA that is not stood in for.
# None of these can be said of its tensors, or beside a working GPU.
_NO_CUDA = re.compile(
    r"not compiled with CUDA|not linked with support for cuda|Found no NVIDIA driver"
    r"|Cannot access accelerator|instantiate dummy base class|CUDA driver version is insufficient"
    r"|no CUDA-capable device|No CUDA GPUs are available|0 active drivers"
    r"|lib(cuda|nvidia-ml)\.so[.\d]*:? cannot|CUDA_HOME environment variable is not set"
    r"|Could not run 'aten::[\w.]+' with arguments from the 'CUDA' backend"
    r"|GeneratorImpl with nullptr"
    r"|NVML Shared Library Not Found|doesn't have NCCL built in|NCCL is only supported with GPUs"
)
_NO_SYMBOL = re.compile(r"(?=.*'torch\._C').*(?:attribute|import name) '(_(?:cuda|nccl)\w+)'")
_ERROR_LINE = re.compile(r"^(?:E +)?[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
_ASKS_FOR_A_GPU = re.compile(r"assert torch\.cuda\.is_available\(\)(,.*)?\n[ ^~]*\n?\Z")


def lacks_cuda(message: str) -> bool:
    """Whether an error with this message comes of there being no real GPU."""
    first = message.strip().partition("\n")[0]
    if symbol := _NO_SYMBOL.match(first):
        # A CUDA build has the symbol only if its name is spelt right.
        stub = Path(torch.__file__).with_name("_C") / "__init__.pyi"
        return stub.is_file() and f"def {symbol[1]}(" in stub.read_text(encoding="utf-8")
    return bool(_NO_CUDA.search(first))


def ended_without_cuda(output: str) -> bool:
    """Whether the last error in what another Python printed is of that kind."""
    errors = list(_ERROR_LINE.finditer(output))
    if not errors:
        return False
    last = errors[-1]
    return lacks_cuda(last[0]) or bool(_ASKS_FOR_A_GPU.search(output[: last.start()]))
