"""What a launch asks of the place where its values come from: the executor, or a real GPU."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from passblame_runner.blame.by_execution.judge import Judgement
from passblame_runner.capture.triton.kernels import Compiled
from passblame_runner.semantics import Call, Execution, Storage

Run = Callable[[], None]  # starts the launch on the real GPU, if there is one


class Memory(Protocol):
    """One `Storage` for each allocation of one launch, so that aliased arguments share it."""

    def of(self, tensor: Any) -> Storage | None:
        """None for a tensor that the device cannot reach."""

    def find(self, address: int) -> Storage | None: ...

    def fetch(self, storages: Iterable[Storage]) -> None:
        """Only fetched storages hold their bytes. Raises NotJudged if they are too large."""

    def content(self, storage: Storage) -> memoryview:
        """Its bytes, or fewer that stand for them."""


class Device(Protocol):
    real: bool

    def memory(self) -> Memory: ...

    def judge(
        self, kernel: str, compiled: Compiled, call: Call, run: Run, thorough: bool
    ) -> Judgement:
        """`thorough` asks for no judgement that is `light`."""

    def repeat(self, compiled: Compiled, call: Call, earlier: Judgement, run: Run) -> Judgement: ...

    def skip(self, reason: str, run: Run) -> Judgement: ...

    def commit(self, execution: Execution) -> None:
        """Gives the test the executor's values, in place of a launch."""
