"""False alarms, power and cost of paired timing, beside `do_bench`. Needs an sm_90 GPU.

Run from the checkout: `python -m benchmarks.timing`.
"""

import statistics
import time
from collections import Counter
from contextlib import ExitStack

import torch
import triton.testing

from passblame_runner import calls
from passblame_runner.device import Gpu, Runnable, open_gpu, time_pair
from passblame_runner.device.kernel import Kernel
from passblame_runner.records import Pace
from tests.device import launches

EQUAL_TRIALS, SLOWER_TRIALS = 50, 40


def do_bench_twice(gpu: Gpu, launch: Runnable) -> float:
    with ExitStack() as owner, torch.cuda.stream(torch.cuda.ExternalStream(int(gpu.stream))):
        addresses = {s: gpu.allocate(s.data.size, owner) for s in calls.storages(launch.call)}
        for storage, address in addresses.items():
            gpu.upload(address, storage.data)
        kernel = Kernel(gpu, launch, addresses, owner)
        triton.testing.do_bench(kernel.launch)
        started = time.monotonic()
        for _ in range(2):
            triton.testing.do_bench(kernel.launch)
        return time.monotonic() - started


def slowed_by_two_percent(gpu: Gpu, make, work: int, step: int) -> tuple[Runnable, float]:
    """More work for the same binary, and its true cost from many comparisons."""
    best = None
    for more in range(step, work // 15, step):
        head = make(work + more)
        ratio = statistics.median(time_pair(gpu, make(work), head).ratio for _ in range(5))
        if best is None or abs(ratio - 1.02) < abs(best[1] - 1.02):
            best = head, ratio
        if ratio > 1.02:
            break
    return best


def main() -> None:
    small, large = launches.iterations(1024), launches.matmuls(2048, 4608)
    kernels = {
        "short": (small, 10, 0),
        "small matmul": (launches.matmuls(1024, 1024), 1024, 0),
        "compute-bound": (small, 160, 1),
        "long": (small, 800, 4),
        "matmul": (large, 4096, 32),
    }
    alarms = 0
    with open_gpu() as gpu:
        print(torch.cuda.get_device_name())
        for name, (make, work, step) in kernels.items():
            base = make(work)
            equal = [time_pair(gpu, base, make(work)) for _ in range(EQUAL_TRIALS)]
            alarms += sum(t.pace in (Pace.SLOWER, Pace.FASTER) for t in equal)
            worst = max(abs(t.ratio - 1) for t in equal)
            paces = dict(Counter(t.pace.value for t in equal))
            print(f"{name}, {equal[0].base_us:.0f} µs, against itself: {paces}, worst {worst:.2%}")
            if step:
                head, ratio = slowed_by_two_percent(gpu, make, work, step)
                slower = [time_pair(gpu, base, head) for _ in range(SLOWER_TRIALS)]
                caught = sum(t.pace is Pace.SLOWER for t in slower)
                cost = statistics.mean(t.seconds for t in slower) / do_bench_twice(gpu, base)
                print(f"  {ratio - 1:.2%} slower: caught {caught} of {SLOWER_TRIALS},", end=" ")
                print(f"in {cost:.2f} of the time of two do_bench calls", flush=True)
    print(f"{alarms} alarms in {EQUAL_TRIALS * len(kernels)} comparisons of equal kernels")


if __name__ == "__main__":
    main()
