"""Runs each launch on the GPU, and has what it leaves held against the source's meaning."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from passblame_runner import calls
from passblame_runner.blame.by_execution.judge import Judge, Judgement, not_judged
from passblame_runner.capture.triton.devices import Memory, Run
from passblame_runner.capture.triton.kernels import Compiled
from passblame_runner.checking import capacity
from passblame_runner.checking.copies import Copier
from passblame_runner.checking.explanation import Launched, own_problem
from passblame_runner.checking.plan import MAX_COPIED_BYTES, plan
from passblame_runner.checking.pool import Pool
from passblame_runner.checking.staging import Lease
from passblame_runner.device import DeviceError, Gpu
from passblame_runner.device.digests import Digests
from passblame_runner.semantics import Call, Execution, NotJudged, Storage
from passblame_runner.semantics.spans import PAGE


class Cuda:
    real = True

    def __init__(self, judge: Judge, launch_seconds: float) -> None:
        self._judge, self._seconds = judge, launch_seconds
        self._by_gpu: dict[int, Digests] = {}
        self._pool = Pool(capacity.measure())

    @property
    def _digests(self) -> Digests:
        """Triton launches on torch's current device."""
        import torch

        ordinal = torch.cuda.current_device()
        if ordinal not in self._by_gpu:
            self._by_gpu[ordinal] = Digests(Gpu(ordinal))
        return self._by_gpu[ordinal]

    @property
    def gpu(self) -> Gpu:
        return self._digests.gpu

    def memory(self) -> Memory:
        import torch

        if torch.cuda.is_current_stream_capturing():
            raise NotJudged("it was captured in a CUDA graph")
        torch.cuda.synchronize()
        return _DeviceMemory(self._digests)

    def repeat(self, compiled: Compiled, call: Call, earlier: Judgement, run: Run) -> Judgement:
        return self._finish(dataclasses.replace(earlier, repeat=True), run)

    def skip(self, reason: str, run: Run) -> Judgement:
        return self._finish(Judgement(reason=reason), run)

    def commit(self, execution: Execution) -> None:
        import torch

        for buffer in execution.machine.memory.buffers.values():
            if buffer.written:
                self.gpu.upload(buffer.storage.address, buffer.data)
        torch.cuda.synchronize()

    def judge(
        self, kernel: str, compiled: Compiled, call: Call, run: Run, thorough: bool
    ) -> Judgement:
        """The inputs reach the host first, since a fault would put them out of reach."""
        digests, pool, lease = self._digests, self._pool, Lease()
        try:
            module = compiled.kernel.generic_source
            planned = plan(digests.gpu, module, call, thorough, digests.watch)
        except NotJudged as error:
            return self._finish(not_judged(error), run)
        copier = Copier(digests, pool.staging, planned)
        with contextlib.ExitStack() as leased:
            leased.callback(pool.staging.release, lease)
            pool.make_room(planned.size)
            copy = copier.before(module, compiled.kernel.binary, call, lease)
            launched = Launched(
                self._judge,
                kernel,
                compiled.kernel,
                compiled.binary(),
                lambda: copy.open(pool.staging.bytes),
                digests.gpu.ordinal,
                self._seconds,
                dict(os.environ),
            )
            if failure := self._run(run):
                return launched.failed(failure, planned.sound)
            copier.after(copy)
            check = pool.submit(copy, launched.ended)
            leased.pop_all()
        return Judgement(pending=check, light=planned.light)

    def _run(self, run: Run) -> DeviceError | None:
        import torch

        run()
        if torch.cuda.is_current_stream_capturing():
            return None
        try:
            self.gpu.wait(self._seconds, torch.cuda.current_stream().cuda_stream)
        except DeviceError as error:
            return error
        return None

    def _finish(self, judgement: Judgement, run: Run) -> Judgement:
        failure = self._run(run)
        if failure is None:
            return judgement
        judgement = judgement.settled()
        problems = (*judgement.problems, own_problem(failure))
        return dataclasses.replace(judgement, problems=problems, lost=str(failure))


class _DeviceMemory:
    """Host copies, made only when asked for."""

    def __init__(self, digests: Digests) -> None:
        self._digests, self._gpu = digests, digests.gpu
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

    def content(self, storage: Storage) -> memoryview:
        if not self._digests.watch(storage):
            self.fetch([storage])
            return storage.data.data
        pages = self._digests.of(storage)
        rest = np.empty(storage.data.size % PAGE, np.uint8)
        self._gpu.download(storage.address + len(pages) * PAGE, rest)
        return memoryview(pages.tobytes() + rest.tobytes())

    def _storage(self, address: int, size: int) -> Storage:
        if address not in self._storages:
            try:
                self._storages[address] = Storage(address, np.empty(size, np.uint8))
            except MemoryError:
                raise NotJudged("one of its tensors is larger than the host's memory") from None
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
