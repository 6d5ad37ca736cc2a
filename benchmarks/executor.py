"""The executor against Triton 3.8.0's interpreter, and against ten times the grid.

Each runs the same four launches in a process of its own, on one thread, timed by CPU time. The
executor's time covers parsing and translating the module, its fault checks and writing the
results back.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
TRITON = "triton==3.8.0"
ROUNDS = 5


def seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return statistics.median(times)


def launches(scale: int) -> dict[str, tuple[tuple[int, ...], list[Any], dict[str, int]]]:
    """The grid, arguments and constants of each kernel, with `scale` times the instances."""
    from tests.semantics.launching import empty, normal

    n, rows, height, heads = 1_000_003 * scale, 1024 * scale, 512 * scale, 8 * scale
    a, b = normal(height, 512, dtype="f16"), normal(512, 512, dtype="f16", seed=1)
    q, k, v = (normal(heads, 512, 64, dtype="f16", seed=seed) for seed in range(3))
    return {
        "scale_add": (
            (-(-n // 1024),),
            [normal(n), normal(n, seed=1), empty(n), n],
            {"BLOCK": 1024},
        ),
        "row_softmax": ((rows,), [normal(rows, 781), empty((rows, 781)), 781], {"BLOCK": 1024}),
        "matmul": (
            (height // 64, 8),
            [a, b, empty(a.shape, "f16"), 512, 512],
            {"BM": 64, "BN": 64, "BK": 32},
        ),
        "attention": (
            (8, heads),
            [q, k, v, empty(q.shape, "f16"), 512, 0.125],
            {"D": 64, "BM": 64, "BN": 64},
        ),
    }


def interpreter() -> dict[str, float]:
    import torch

    from passblame_runner.semantics import Tensor
    from tests.semantics import workloads
    from tests.semantics.launching import read

    def as_torch(argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        values = torch.from_numpy(read(argument))
        return values.half() if argument.dtype == "f16" else values

    return {
        name: seconds(
            partial(getattr(workloads, name)[grid], *map(as_torch, arguments), **constants)
        )
        for name, (grid, arguments, constants) in launches(1).items()
    }


def executor(scale: int) -> dict[str, float]:
    from passblame_runner.semantics import execute, load
    from tests.semantics import workloads
    from tests.semantics.launching import Launch

    def run(launch: Launch) -> None:
        execution = execute(load(launch.source), launch.call)
        if execution.sampled or any(fault.certain for fault in execution.faults):
            raise SystemExit(f"sampled, or faulty: {execution.faults}")
        execution.commit()

    return {
        name: seconds(partial(run, Launch(getattr(workloads, name), grid, *arguments, **constants)))
        for name, (grid, arguments, constants) in launches(scale).items()
    }


def measured(job: str) -> tuple[dict[str, float], float]:
    """A child's times, and its peak memory in GiB."""
    from passblame.environments.overlay import overlay

    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, [*overlay([TRITON], sys.executable), ROOT])),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TRITON_INTERPRET": str(int(job == "interpreter")),
    }
    command = [sys.executable, "-P", __file__, job]
    times, memory = json.loads(subprocess.check_output(command, env=os.environ | variables))
    return {**times, "all four": sum(times.values())}, memory


def main() -> None:
    if len(sys.argv) > 1:
        times = interpreter() if sys.argv[1] == "interpreter" else executor(int(sys.argv[1]))
        print(json.dumps([times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))
        return
    (theirs, _), (ours, _), (larger, memory) = map(measured, ("interpreter", "1", "10"))
    print(f"{'kernel':<12} {'interpreter':>12} {'executor':>10} {'faster':>8} {'10x grid':>9}")
    for name in ours:
        times = f"{theirs[name] * 1e3:>9.0f} ms {ours[name] * 1e3:>7.1f} ms"
        ratios = f"{theirs[name] / ours[name]:>7.1f}x {larger[name] / ours[name]:>8.1f}x"
        print(f"{name:<12} {times} {ratios}")
    print(f"peak memory at ten times the grid: {memory:.2f} GiB")


if __name__ == "__main__":
    main()
