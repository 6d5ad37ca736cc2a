"""Runs a job's commands, each as a process group of its own, and ends them when asked to."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from passblame.environments import SetupError
from passblame_runner.processes.group import Echo, Ended, run_group

GRACE_SECONDS = 3.0  # between SIGTERM and SIGKILL
AGAIN_SECONDS = 0.02  # for a finalizer to end


class Stopped(BaseException):
    """Someone asked this process to end."""


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Raise `Stopped` on the first request to end, so that children are ended and files closed."""
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
    numbers = [n for n in numbers if n == signal.SIGTERM or signal.getsignal(n) != signal.SIG_IGN]

    def stop(number: int, frame: object) -> None:
        for each in numbers:
            signal.signal(each, lambda number, frame: None)
        raise Stopped(signal.Signals(number).name)

    def stop_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finalizer or a fork's hook."""
        if isinstance(lost.exc_value, Stopped):
            number = signal.Signals[str(lost.exc_value)]
            signal.signal(signal.SIGALRM, lambda _, frame: stop(number, frame))
            signal.setitimer(signal.ITIMER_REAL, AGAIN_SECONDS)
        else:
            hook(lost)

    earlier = [signal.signal(number, stop) for number in numbers]
    hook, sys.unraisablehook = sys.unraisablehook, stop_again
    try:
        yield
    finally:
        sys.unraisablehook = hook
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


@dataclass(frozen=True)
class Shell:
    """The surroundings in which commands run: their variables, and a sandbox if there is one."""

    variables: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    wrap: Callable[[Sequence[str], Path], list[str]] = lambda command, folder: list(command)
    guard: Callable[[Callable[[], Ended]], Ended] = lambda run: run()

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        *,
        variables: Mapping[str, str] | None = None,
        deadline: float | None = None,
        echo: Echo | None = None,
        started: Callable[[], None] = lambda: None,
        stopped: Callable[[], bool] = lambda: False,
    ) -> Ended:
        """`deadline` is on `time.monotonic`'s clock."""

        def run() -> Ended:
            return run_group(
                self.wrap(command, folder),
                {**self.variables, **(variables or {})},
                lambda: stopped() or (deadline is not None and time.monotonic() >= deadline),
                folder=folder,
                grace=GRACE_SECONDS,
                echo=echo,
                started=started,
            )

        try:
            return self.guard(run)
        except OSError as error:
            raise SetupError(f"{command[0]} could not be started: {error.strerror}") from None
