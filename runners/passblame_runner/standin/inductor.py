"""What Inductor's CUDA path asks of a GPU: memory, graphs and times."""

from typing import Any

import torch

from passblame_runner.compilers.torch_names import Name
from passblame_runner.standin import made_up, mode
from passblame_runner.standin.memory import is_device, mark
from passblame_runner.standin.mode import CUDA, Function


def _allocate(helpers: Any) -> None:
    """Generated code makes its tensors in C++, past the mode."""

    def empty(size: Any, stride: Any, dtype: Any) -> Any:
        return torch.empty_strided(size, stride, dtype=dtype, device=CUDA)

    helpers._empty_strided_cuda = empty
    if align := getattr(helpers, "copy_if_misaligned", None):
        helpers.copy_if_misaligned = lambda x: mark(align(x)) if is_device(x) else align(x)


def _time_nothing(benchmarker: Any) -> None:
    """With equal times, Inductor keeps what it had: it pads no product, for one."""

    def benchmark(*args: Any, **kwargs: Any) -> Any:
        return made_up.number(1.0, "it checks a time that Inductor measures")

    benchmarker.benchmark_gpu = benchmarker.benchmark_gpu_with_cuda_graph = benchmark


def _choose(original: Function, cache: Any, name: str, choices: Any, *args: Any, **kw: Any) -> Any:
    """The first template that fits, since a library's kernel would leave nothing to judge."""
    if len(choices) > 1:
        templates = [each for each in choices if isinstance(each, Name.TEMPLATE.find())]
        others = [each for each in choices if each not in templates]
        choices = [next(filter(_fits, templates), None) or (others or templates)[0]]
    return original(cache, name, choices, *args, **kw)


def _fits(template: Any) -> bool:
    try:
        template.precompile()
    except Exception as error:
        # Inductor passes over a crash too, but a GPU's other choices would hide it.
        return "OutOfResources" not in f"{error!r}" and "out of resource" not in str(error)
    return True


def install() -> None:
    Name.C_HELPERS.use(_allocate)
    Name.BENCHMARKER.use(_time_nothing)
    Name.CHOOSE.wrap(_choose)
    Name.GRAPH_CALL.wrap(lambda original, *args: mode.reentered(original)(*args))
    Name.CUDA_GRAPH.wrap(lambda original, model, *args, **kwargs: model)  # it launches the same
    Name.TUNER_DESCENT.wrap(lambda original, tuner, launcher, *args, **kwargs: launcher)
