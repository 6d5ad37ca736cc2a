"""What the judge asks of one process. It lies beside the files that the process runs."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from passblame_runner.records import Word

ORDER_FILE, TASK_FILE, ANSWER_FILE = "order.json", "task.py", "answer.py"
ORIGINAL_FILE = "original.py"  # the task before it shrank
PLAN_FILE, CHANCE_FILE = "plan.json", "by-chance.json"  # what the reference leaves
PRECISIONS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


class Benchmark(Word):
    KERNEL_BENCH = "KernelBench"
    TRITON_BENCH = "TritonBench"


class Mark(Word):
    """Ends a round of values. A further `VALUES` is that of another autotune config."""

    VALUES = "values"
    IDLE = "idle"  # the first trial again, with kernels that compute nothing
    ORIGINAL = "original"  # no values, but what it launches or raises at the original sizes


@dataclass(frozen=True)
class Order:
    benchmark: Benchmark
    precision: str
    out: str  # a pipe or a file, for the values or the times
    memory: int  # in bytes, for each process that runs an answer
    reference: bool = False
    shrink: bool = False  # and no GPU
    blocks: tuple[int, ...] = ()  # the answer's block sizes
    kept: tuple[int, ...] = ()  # sizes that must not shrink

    def write(self, folder: Path) -> None:
        (folder / ORDER_FILE).write_text(json.dumps(dataclasses.asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls) -> "Order":
        fields = json.loads(Path(ORDER_FILE).read_bytes())
        return cls(**fields | {"benchmark": Benchmark(fields["benchmark"])})
