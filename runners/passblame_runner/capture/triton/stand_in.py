"""With no GPU: gives the test the source's values, and has the compiled kernel checked."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from passblame_runner import calls
from passblame_runner.blame.by_execution.judge import (
    Judge,
    Judgement,
    by_ptx_alone,
    own_failure,
    own_faults,
)
from passblame_runner.capture.triton.devices import Memory, Run
from passblame_runner.capture.triton.kernels import Compiled
from passblame_runner.capture.triton.promises import Promises
from passblame_runner.capture.triton.reuse import Reuse
from passblame_runner.checking.forks import Forks
from passblame_runner.recording.recorder import Recorder
from passblame_runner.semantics import Call, Execution, NotJudged, Reference, Storage


@dataclasses.dataclass
class StandIn:
    _judge: Judge
    _recorder: Recorder
    _reuse: Reuse
    _promises: Promises | None
    _forks: Forks | None
    real: bool = False
    _shared: set[int] = dataclasses.field(default_factory=set)

    def memory(self) -> Memory:
        return _HostMemory(self._shared)

    def judge(
        self, kernel: str, compiled: Compiled, call: Call, run: Run, thorough: bool
    ) -> Judgement:
        key = self._reuse.key_of(compiled, call)
        if shown := self._reuse.launch(key, compiled, call):
            return shown
        try:
            reference = Reference(compiled.source.program(compiled.pipeline.source), call)
        except NotJudged as error:
            return by_ptx_alone(compiled.kernel, call, error)
        judgement = own_faults(reference.execution)

        def check() -> Judgement:
            try:
                self._reuse.note_compile(compiled)
                result = self._judge.launch(kernel, compiled.kernel, reference)
            except Exception as error:
                result = dataclasses.replace(judgement, reason=own_failure(error))
            self._reuse.note_launch(key, result)
            self._recorder.found(result)
            return result

        storages = {each.storage for each in calls.tensors(call)}
        size = sum(each.data.size for each in storages)
        # A fork would see what the test writes to shared memory later.
        private = not judgement.reaches_further and self._shared.isdisjoint(
            each.address for each in storages
        )
        if self._forks and self._promises and private and self._forks.takes(size):
            pending = self._forks.start(check, size)
            self._promises.handed_over(compiled)
            self._recorder.checks.append(pending)
            result = dataclasses.replace(judgement, pending=pending)
        else:
            result = check()
        reference.execution.commit()
        return dataclasses.replace(result, key=key)

    def repeat(self, compiled: Compiled, call: Call, earlier: Judgement, run: Run) -> Judgement:
        try:
            execution = compiled.source.run(call)
        except NotJudged as error:
            return by_ptx_alone(compiled.kernel, call, error)
        execution.commit()
        return dataclasses.replace(earlier, repeat=True, whole=not execution.sampled)

    def skip(self, reason: str, run: Run) -> Judgement:
        return Judgement(reason=reason, whole=False)

    def commit(self, execution: Execution) -> None:
        execution.commit()


class _HostMemory:
    def __init__(self, shared: set[int]) -> None:
        self._shared = shared  # addresses of memory that other processes map too
        self._storages: dict[int, Storage] = {}

    def of(self, tensor: Any) -> Storage | None:
        from passblame_runner import standin

        if not standin.is_device(tensor) and not tensor.is_pinned():
            return None
        address, data = standin.host_bytes(tensor)
        if standin.is_shared(tensor):
            self._shared.add(address)
        return self._storages.setdefault(address, Storage(address, data, standin.is_fresh(tensor)))

    def find(self, address: int) -> Storage | None:
        from passblame_runner import standin

        found = standin.find_storage(address)
        return self._storages.setdefault(found[0], Storage(*found)) if found else None

    def fetch(self, storages: Iterable[Storage]) -> None:
        pass  # they are the tensors' own bytes

    def content(self, storage: Storage) -> memoryview:
        return storage.data.data
