"""Runs each launch on the GPU, and holds what it leaves against the source's meaning."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from passblame_runner import calls
from passblame_runner.artifacts import head, one_line
from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel
from passblame_runner.blame.by_execution.judge import Judge, Judgement, own_faults
from passblame_runner.blame.by_execution.on_device import blame_on_device, saved
from passblame_runner.capture.triton.devices import Memory, Run
from passblame_runner.capture.triton.kernels import Compiled
from passblame_runner.device import DeviceError, Gpu, Runnable
from passblame_runner.device.gpu import Hung
from passblame_runner.records import Kind, Problem
from passblame_runner.semantics import (
    DEFAULT_BUDGET,
    Call,
    Execution,
    FaultKind,
    NotJudged,
    Reference,
    Storage,
)

MAX_COPIED_BYTES = 8 << 30
# The test gets its values from the GPU, so a sample of a large launch loses it nothing.
SAMPLE_BUDGET = DEFAULT_BUDGET / 10
# The faults that can end a launch, by the driver's name for how it ended.
LETHAL = {
    "ILLEGAL_ADDRESS": (FaultKind.OUT_OF_BOUNDS_READ, FaultKind.OUT_OF_BOUNDS_WRITE),
    "MISALIGNED_ADDRESS": (FaultKind.UNDEFINED_RESULT,),
    "ASSERT": (FaultKind.FAILED_ASSERTION,),
}


class Cuda:
    real = True

    def __init__(self, judge: Judge, launch_seconds: float) -> None:
        self._judge, self._seconds = judge, launch_seconds
        self._gpus: dict[int, Gpu] = {}

    @property
    def _gpu(self) -> Gpu:
        """Triton launches on torch's current device."""
        import torch

        ordinal = torch.cuda.current_device()
        if ordinal not in self._gpus:
            self._gpus[ordinal] = Gpu(ordinal)
        return self._gpus[ordinal]

    def memory(self) -> Memory:
        import torch

        if torch.cuda.is_current_stream_capturing():
            raise NotJudged("it was captured in a CUDA graph")
        torch.cuda.synchronize()
        return _DeviceMemory(self._gpu)

    def repeat(self, compiled: Compiled, call: Call, earlier: Judgement, run: Run) -> Judgement:
        return self._finish(dataclasses.replace(earlier, repeat=True), run)

    def skip(self, reason: str, run: Run) -> Judgement:
        return self._finish(Judgement(reason=reason), run)

    def commit(self, execution: Execution) -> None:
        import torch

        for buffer in execution.machine.memory.buffers.values():
            if buffer.written:
                self._gpu.upload(buffer.storage.address, buffer.data)
        torch.cuda.synchronize()

    def judge(self, kernel: str, compiled: Compiled, call: Call, run: Run) -> Judgement:
        built, storages = compiled.kernel, calls.storages(call)
        try:
            source = built.program(built.pipeline.source)
            reference = Reference(source, call, budget=SAMPLE_BUDGET)
            execution = reference.execution
        except NotJudged as error:
            return self._finish(Judgement(reason=one_line(str(error)), unsupported=error.ops), run)
        judgement = dataclasses.replace(own_faults(execution), whole=True)
        launch = Runnable(*compiled.binary(), call)
        if failure := self._run(run):
            return self._failed(kernel, compiled, launch, reference, judgement, failure)
        left = {s: self._gpu.download(s.address, np.empty_like(s.data)) for s in storages}
        try:
            difference = reference.compare_memory(left)
            if difference and not _legally_compiled(built, reference, call, left):
                wrong = Problem(Kind.WRONG_VALUES, difference.message, values=difference.values)
                problem = self._explain(kernel, compiled, launch, reference, wrong)
                judgement = dataclasses.replace(
                    judgement,
                    problems=(*judgement.problems, problem),
                    suspects=(*judgement.suspects, (problem, False)),
                )
        except NotJudged as error:
            judgement = dataclasses.replace(judgement, reason=one_line(str(error)))
        for storage, data in left.items():  # for the comparison of autotune configs
            storage.data[:] = data
        return judgement

    def _run(self, run: Run) -> DeviceError | None:
        import torch

        run()
        if torch.cuda.is_current_stream_capturing():
            return None
        try:
            self._gpu.wait(self._seconds, torch.cuda.current_stream().cuda_stream)
        except DeviceError as error:
            return error
        return None

    def _finish(self, judgement: Judgement, run: Run) -> Judgement:
        failure = self._run(run)
        if failure is None:
            return judgement
        problems = (*judgement.problems, _own(failure))
        return dataclasses.replace(judgement, problems=problems, lost=str(failure))

    def _failed(
        self,
        kernel: str,
        compiled: Compiled,
        launch: Runnable,
        reference: Reference,
        judgement: Judgement,
        failure: DeviceError,
    ) -> Judgement:
        problems = judgement.problems
        kinds = LETHAL.get(str(failure).partition("CUDA_ERROR_")[2], ())
        lethal = [problem for problem in problems if problem.fault in kinds]
        if len(lethal) == 1 and not judgement.sampled:
            killer = dataclasses.replace(lethal[0], fails_test=True)
            problems = tuple(killer if each is lethal[0] else each for each in problems)
        elif problems or judgement.sampled or judgement.suspects:
            # The source is not known to be sound, so the compiler cannot be blamed.
            with saved(launch, self._seconds, self._gpu.ordinal) as replays:
                log = None if isinstance(failure, Hung) else replays.sanitizer("memcheck")
            problems = (*problems, dataclasses.replace(_own(failure), log=log and head(log)))
        else:
            crash = Problem(Kind.CRASH, f"{failure}, though its source is sound", fails_test=True)
            problems = (self._explain(kernel, compiled, launch, reference, crash),)
        return dataclasses.replace(judgement, problems=problems, lost=str(failure))

    def _explain(
        self, kernel: str, compiled: Compiled, launch: Runnable, reference: Reference, seen: Problem
    ) -> Problem:
        with saved(launch, self._seconds, self._gpu.ordinal) as replays:
            try:
                blame = blame_on_device(compiled.kernel, reference, replays)
            except DeviceError as error:
                return dataclasses.replace(seen, log=str(error))
            if blame is None:
                log = replays.sanitizer("racecheck" if seen.values else "memcheck")
                message = f"the result varies between replays: {seen.message}"
                return dataclasses.replace(seen, message=message, log=log and head(log))
        return self._judge.with_evidence(seen, blame, kernel, compiled.kernel, launch.call)


def _legally_compiled(
    built: CompiledKernel, reference: Reference, call: Call, left: dict[Storage, Any]
) -> bool:
    """A pass may lawfully lose precision that the source had, as when a sum becomes a TF32 dot."""
    try:
        last = built.program(built.compilation.last or "")
        if reference.compare(last):
            return False
        return Reference(last, call, budget=SAMPLE_BUDGET).compare_memory(left) is None
    except NotJudged:
        return False


def _own(failure: DeviceError) -> Problem:
    fault = "hang" if isinstance(failure, Hung) else "illegal-access"
    return Problem(Kind.KERNEL_FAULT, str(failure), fault=fault, fails_test=True)


class _DeviceMemory:
    """Host copies, made only when asked for: a repeated launch needs just its integers."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._storages: dict[int, Storage] = {}
        self._fetched: set[Storage] = set()

    def of(self, tensor: Any) -> Storage | None:
        if not tensor.is_cuda and not tensor.is_pinned():
            return None
        if tensor.is_cuda and tensor.get_device() != self._gpu.ordinal:
            raise NotJudged("it is given memory of another GPU than the one that it runs on")
        whole = tensor.untyped_storage()
        return self._storage(whole.data_ptr(), whole.nbytes())

    def find(self, address: int) -> Storage | None:
        found = calls.holder(list(self._storages.values()), address)
        if found is None:
            for start, size in self._allocations:
                if start <= address < start + size:
                    found = self._storage(start, size)
        if found:
            self.fetch([found])
        return found

    def fetch(self, storages: Iterable[Storage]) -> None:
        new = set(storages) - self._fetched
        if sum(storage.data.size for storage in new | self._fetched) > MAX_COPIED_BYTES:
            raise NotJudged(f"its tensors hold more than {MAX_COPIED_BYTES >> 30} GiB")
        for storage in new:
            self._gpu.download(storage.address, storage.data)
        self._fetched |= new

    def _storage(self, address: int, size: int) -> Storage:
        if address not in self._storages:
            self._storages[address] = Storage(address, np.empty(size, np.uint8))
        return self._storages[address]

    @cached_property
    def _allocations(self) -> list[tuple[int, int]]:
        import torch

        found = []
        for segment in torch.cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    found.append((address, block["requested_size"]))
                address += block["size"]
        return found
