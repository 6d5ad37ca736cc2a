"""Tells a failure that the stand-in may have caused from one that a GPU would show too."""

import re
from collections.abc import Iterator

from passblame_runner.standin import comparisons
from passblame_runner.standin.errors import Unsupported

# What torch and its neighbours say when they reach for a part of CUDA that is not stood in for.
_NO_CUDA = re.compile(
    r"not compiled with CUDA|not linked with support for cuda|Found no NVIDIA driver"
    r"|Cannot access accelerator|instantiate dummy base class|CUDA driver version is insufficient"
    r"|no CUDA-capable device|No CUDA GPUs are available|libcuda\.so|libnvidia-ml|CUDA_HOME"
    r"|NVML Shared Library Not Found|doesn't have NCCL built in|NCCL is only supported with GPUs"
    r"|(attribute|import name) '_(cuda|nccl)\w+'|not supported on CPU|_cpu\" not implemented for"
    r"|DefaultCPUAllocator"
)

_doubts: dict[str, bool] = {}  # whether each can explain any error, or only a failed assertion


def begin_test() -> None:
    """Forget what the previous test did."""
    _doubts.clear()
    comparisons.forget()


def doubt(reason: str, any_error: bool = False) -> None:
    """Note that the test was given an answer that a GPU would not give."""
    _doubts[reason] = any_error


def excuse(error: BaseException | None) -> str | None:
    """Why the present test, which failed with this error, needs a real GPU. None if not."""
    for cause in _causes(error):
        if isinstance(cause, Unsupported):
            return str(cause)
        if line := _NO_CUDA.search(str(cause)):
            text = line.string[line.string.rfind("\n", 0, line.start()) + 1 :]
            return text.splitlines()[0].strip()
        if isinstance(cause, AssertionError):
            compared = comparisons.behind(cause)
            if compared and compared.within_rounding():
                return "it missed its tolerance by no more than the CPU's rounding explains"
            if _doubts and not compared:
                return next(iter(_doubts))
    return next((reason for reason, any_error in _doubts.items() if any_error), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
