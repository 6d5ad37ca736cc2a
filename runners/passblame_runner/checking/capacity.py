"""How much of the machine one worker may use for checks, within its container's limits."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SHARE_OF_MEMORY = 0.5  # of what is free; the tests need the rest
CHECKER_BYTES = 400 << 20  # for one that works on small tensors
# A check holds a launch's inputs, what the GPU and the source made of them, and error bounds.
MEMORY_PER_BYTE_COPIED = 6


@dataclass(frozen=True)
class Capacity:
    checkers: int
    copied_bytes: int  # of all the launches whose checks have not ended
    spare_core: bool  # with memory for a check on it


def measure(root: Path = Path("/")) -> Capacity:
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT") or 1)
    cpus = min([len(os.sched_getaffinity(0)), *_cpu_limits(root)]) / workers
    memory = min(_memory_limits(root), default=0) * SHARE_OF_MEMORY / workers
    checkers = max(1, min(math.ceil(cpus) - 1, int(memory / 2 / CHECKER_BYTES)))
    left = max(memory - checkers * CHECKER_BYTES, 0)
    return Capacity(checkers, int(left / MEMORY_PER_BYTE_COPIED), cpus > 1 and left > 0)


def _cpu_limits(root: Path) -> Iterator[float]:
    for group in _groups(root, "cpu"):
        old = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        if len(limit := _numbers(group / "cpu.max") or old) == 2 and min(limit) > 0:
            yield limit[0] / limit[1]


def _memory_limits(root: Path) -> Iterator[int]:
    if free := re.search(r"MemAvailable:\s*(\d+) kB", _text(root / "proc/meminfo")):
        yield int(free[1]) << 10
    for group in _groups(root, "memory"):
        # Cached files count as use too, and give way.
        used = re.search(r"^(?:anon|total_rss) (\d+)", _text(group / "memory.stat"), re.MULTILINE)
        for limit in _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            yield limit - int(used[1] if used else 0)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in either version's layout."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = root / "sys/fs/cgroup" / (controllers and controller)
            own = Path(name.lstrip("/"))
            yield from (top / each for each in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in re.findall(r"-?\d+", _text(path))]


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""
