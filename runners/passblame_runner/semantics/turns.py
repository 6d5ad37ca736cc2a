"""Lets the partitions of a block take turns, and finds when none of them can go on."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from passblame_runner.semantics.machine import Cause, NeverEnds
from passblame_runner.semantics.model import NotJudged


class Deadlock(NeverEnds):
    def __init__(self, cause: Cause, who: str = "a warp group") -> None:
        super().__init__(f"{who} {cause.message}")
        self.cause = cause


class Unanswered(NotJudged):
    """Every instance that is left waits for a write."""


class Entangled(Exception):
    """Partitions are stuck, but perhaps only because a batch's instances move together."""


class Abandoned(BaseException):
    """Unwinds a waiting thread once the run has failed."""


@dataclass(frozen=True)
class Wait:
    over: Callable[[], bool]
    # The error to raise if it never is, given the others that wait.
    error: Callable[[Sequence[Cause]], Exception] | None = None
    cause: Cause | None = None


_READY = Wait(lambda: True)


@dataclass(eq=False)
class _Partition:
    wait: Wait | None = _READY  # None once it has ended
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Turns:
    """Each partition keeps its stack in a thread. One is awake, so every run has the same order."""

    def __init__(self, instances: int) -> None:
        self._instances = instances
        self._partitions = [_Partition()]
        self._awake = 0
        self._error: BaseException | None = None

    def run(self, first: Callable[[], None], others: Sequence[Callable[[], object]]) -> None:
        """Returns when all have ended."""
        threads = []
        try:
            for work in others:
                self._partitions.append(partition := _Partition())
                threads.append(self._start(partition, work))
            first()
            self.pause(Wait(lambda: not any(each.wait for each in self._partitions[1:])))
        except BaseException as error:
            self._error = self._error or error
        for partition, thread in zip(self._partitions[1:], threads, strict=False):
            partition.turn.release()
            thread.join()
        if self._error:
            raise self._error

    def pause(self, wait: Wait = _READY) -> None:
        """Lets the others run, until the wait is over."""
        own = self._partitions[self._awake]
        own.wait = wait
        self._hand_over()
        own.turn.acquire()
        if self._error:
            raise Abandoned

    def _start(self, partition: _Partition, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            partition.turn.acquire()
            if self._error:
                return
            try:
                with np.errstate(all="ignore"):
                    work()
                partition.wait = None
                self._hand_over()
            except BaseException as error:
                self._error = self._error or error
                self._partitions[0].turn.release()

        thread = threading.Thread(target=run, daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            raise NotJudged("there is no thread left for a partition") from error
        return thread

    def _hand_over(self) -> None:
        count = len(self._partitions)
        for step in range(1, count + 1):
            partition = self._partitions[at := (self._awake + step) % count]
            if partition.wait and partition.wait.over():
                self._awake = at
                partition.turn.release()
                return
        if self._instances > 1:
            raise Entangled
        first, *others = (each.wait for each in self._partitions if each.wait and each.wait.cause)
        assert first.error
        raise first.error([each.cause for each in others if each.cause])
