"""With no GPU: checks that run beside the tests, each in a fork of the worker.

A fork holds the launch's inputs as they were, and the compiler as the test had set it up.
"""

import contextlib
import dataclasses
import faulthandler
import gc
import os
import pickle
import select
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import NoReturn

from passblame_runner.blame.by_execution.judge import Cause, Judge, Judgement, Pending
from passblame_runner.checking.capacity import Capacity

# Compiles and executions have limits of their own, so only a fork that is stuck takes so long.
CHECK_SECONDS = 900

Answer = tuple[Judgement, set[Cause]]


class Fork:
    def __init__(self, work: Callable[[], Answer], size: int, forks: "Forks") -> None:
        self.size, self._forks = size, forks
        self._result: Judgement | None = None
        self._answer = os.memfd_create("judgement")
        self.ending, end = os.pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # it uses none of our threads
            self._id = os.fork()
        if not self._id:
            _answer(work, self._answer, end)
        os.close(end)

    def ready(self) -> bool:
        with self._forks.lock:
            return self._result is not None or bool(_ended([self], 0))

    def result(self) -> Judgement:
        with self._forks.lock:
            if self._result is None:
                _ended([self], None)
                # Its inputs are gone, so it cannot be done here instead.
                if not os.read(self.ending, 1):
                    self._forks.start_again()
                answer = os.pread(self._answer, os.fstat(self._answer).st_size, 0)
                os.close(self._answer)
                os.close(self.ending)
                self._result = self._forks.take(self, self._id, pickle.loads(answer))
        return self._result


class Forks:
    def __init__(self, capacity: Capacity, judge: Judge, start_again: Callable[[], NoReturn]):
        self._capacity, self._judge, self.start_again = capacity, judge, start_again
        self.lock = threading.RLock()  # tests may launch from several threads
        self._running: list[Fork] = []
        self._leaving: list[int] = []  # a large process is slow to take apart

    def takes(self, size: int) -> bool:
        """Whether a launch on so many bytes fits in the memory that is left for checks."""
        return size <= self._capacity.copied_bytes

    def start(self, work: Callable[[], Judgement], size: int) -> Pending:
        with self.lock:
            self._wait(lambda: self.takes(size + sum(each.size for each in self._running)))
            fork = Fork(lambda: (work(), self._judge.causes), size, self)
            self._running.append(fork)
            # While the test waits, its core serves one check more.
            self._wait(lambda: len(self._running) <= self._capacity.checkers)
        return fork

    def take(self, fork: Fork, process: int, answer: Answer) -> Judgement:
        judgement, causes = answer
        self._judge.causes |= causes
        self._running.remove(fork)
        self._leaving = list(filter(_is_there, (*self._leaving, process)))
        return judgement

    def _wait(self, until: Callable[[], bool]) -> None:
        for fork in _ended(self._running, 0):
            fork.result()
        while not until():
            for fork in _ended(self._running, None):
                fork.result()


@dataclasses.dataclass(frozen=True)
class Repeat:
    """Judged anew in case the earlier launch turns out to be `fragile`."""

    earlier: Judgement
    anew: Judgement

    def ready(self) -> bool:
        return all(each.pending.ready() for each in (self.earlier, self.anew) if each.pending)

    def result(self) -> Judgement:
        earlier = self.earlier.settled()
        return self.anew.settled() if earlier.fragile else dataclasses.replace(earlier, repeat=True)


def _ended(forks: list[Fork], timeout: int | None) -> list[Fork]:
    poll = select.poll()
    for fork in forks:
        poll.register(fork.ending, select.POLLIN)
    ended = {file for file, _ in poll.poll(timeout)}
    return [fork for fork in forks if fork.ending in ended]


def _is_there(process: int) -> bool:
    with contextlib.suppress(ChildProcessError):
        return not os.waitpid(process, os.WNOHANG)[0]
    return False


def _answer(work: Callable[[], Answer], answer: int, end: int) -> NoReturn:
    try:
        gc.freeze()  # a collection would copy the worker's pages and run its finalisers
        sys.settrace(None)
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(CHECK_SECONDS)
        _let_go(keep={answer, end})
        os.write(answer, pickle.dumps(work()))
        os.write(end, b".")
        while True:  # until its compiles are gone, which a container may have no one else to reap
            os.wait()
    finally:
        os._exit(0)


def _let_go(keep: set[int]) -> None:
    """Of the test's pipes, sockets and locks. Its objects hold their numbers, which stay taken."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for file in set(map(int, os.listdir("/proc/self/fd"))) - keep - {nothing}:
        os.dup2(nothing, file)
