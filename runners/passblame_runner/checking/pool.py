"""The checkers of one worker, and the checks that have not ended."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from multiprocessing import Pipe

from passblame_runner.blame.by_execution.judge import Judgement, own_failure
from passblame_runner.checking.capacity import Capacity
from passblame_runner.checking.copies import Copy
from passblame_runner.checking.plan import MAX_COPIED_BYTES
from passblame_runner.checking.staging import Staging

CHECKER = "passblame_runner.checking.checker"
CHECK_SECONDS = 300  # the executor counts its work, so only a checker that is stuck takes so long
WAITING_PER_CHECKER = 4
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Check:
    """Whatever a checker did not answer, because the GPU differs or it died, is done here."""

    def __init__(
        self, answer: "Future[Judgement | None]", here: Callable[[], Judgement], pool: "Pool"
    ) -> None:
        self._answer, self._pool = answer, pool
        self._here: Callable[[], Judgement] | None = here
        self._result: Judgement

    def ready(self) -> bool:
        return self._answer.done()

    def answered(self) -> bool:
        return self.ready() and self._answer.result() is not None

    def result(self) -> Judgement:
        with self._pool.lock:
            if self._here:
                try:
                    self._result = self._answer.result() or self._here()
                except Exception as error:
                    self._result = Judgement(reason=own_failure(error))
                self._here = None
                self._pool.forget(self)
        return self._result


class Pool:
    def __init__(self, capacity: Capacity) -> None:
        self._copied_bytes = capacity.copied_bytes
        self.lock = threading.RLock()  # tests may launch from several threads
        self._most = WAITING_PER_CHECKER * capacity.checkers
        self._threads = ThreadPoolExecutor(capacity.checkers, "passblame")
        self._own = threading.local()
        self._open: dict[Check, Copy] = {}
        # As they are before any test changes them.
        self._variables, self._folder = os.environ | ONE_THREAD, os.getcwd()

    @cached_property
    def staging(self) -> Staging:
        return Staging(self._copied_bytes, self._copied_bytes + 2 * MAX_COPIED_BYTES)

    def make_room(self, size: int) -> None:
        """Holds the test back while the checkers are behind."""
        with self.lock:
            while True:
                for check in list(filter(Check.answered, self._open)):
                    check.result()
                fits = len(self._open) < self._most and self.staging.has_room(size)
                if fits or not self._open:
                    return
                # In their order, since a cause's evidence goes to the first launch that shows it.
                next(iter(self._open)).result()

    def submit(self, copy: Copy, here: Callable[[], Judgement]) -> Check:
        check = Check(self._threads.submit(self._ask, copy), here, self)
        with self.lock:
            self._open[check] = copy
        return check

    def forget(self, check: Check) -> None:
        self.staging.release(self._open.pop(check).lease)

    def _ask(self, copy: Copy) -> Judgement | None:
        """Each thread has a checker of its own."""
        own = vars(self._own)
        try:
            if not own:
                own["checker"] = _Checker(self.staging.file, self._variables, self._folder)
            answer: Judgement | None = own["checker"].ask(copy)
        except Exception:  # it died, was stuck, or met a test's mocks as it started
            if own:
                own.pop("checker").end()
            return None
        return answer


class _Checker:
    """It ends by itself when its line is closed."""

    def __init__(self, staging: int, variables: dict[str, str], folder: str) -> None:
        self._line, theirs = Pipe()
        with theirs:
            files = theirs.fileno(), staging
            self._process = subprocess.Popen(
                [sys.executable, "-m", CHECKER, *map(str, files)],
                pass_fds=files,
                env=variables,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def ask(self, copy: Copy) -> Judgement | None:
        stuck = threading.Timer(CHECK_SECONDS, self._process.kill)
        stuck.start()
        try:
            self._line.send(copy)
            answer: Judgement | None = self._line.recv()
        finally:
            stuck.cancel()
        return answer

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._line.close()
