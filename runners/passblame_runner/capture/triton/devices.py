"""Where a launch's values come from: the executor, or a real GPU."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from passblame_runner.blame.by_execution.judge import Judge, Judgement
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


class StandIn:
    real = False

    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    def memory(self) -> Memory:
        return _HostMemory()

    def judge(
        self, kernel: str, compiled: Compiled, call: Call, run: Run, thorough: bool
    ) -> Judgement:
        return self._judge.launch(kernel, compiled.kernel, call)

    def repeat(self, compiled: Compiled, call: Call, earlier: Judgement, run: Run) -> Judgement:
        return self._judge.repeat(compiled.kernel, call, earlier)

    def skip(self, reason: str, run: Run) -> Judgement:
        return Judgement(reason=reason, whole=False)

    def commit(self, execution: Execution) -> None:
        execution.commit()


class _HostMemory:
    def __init__(self) -> None:
        self._storages: dict[int, Storage] = {}

    def of(self, tensor: Any) -> Storage | None:
        from passblame_runner import standin

        if not standin.is_device(tensor) and not tensor.is_pinned():
            return None
        address, data = standin.host_bytes(tensor)
        return self._storages.setdefault(address, Storage(address, data, standin.is_fresh(tensor)))

    def find(self, address: int) -> Storage | None:
        from passblame_runner import standin

        found = standin.find_storage(address)
        return self._storages.setdefault(found[0], Storage(*found)) if found else None

    def fetch(self, storages: Iterable[Storage]) -> None:
        pass  # they are the tensors' own bytes

    def content(self, storage: Storage) -> memoryview:
        return storage.data.data
