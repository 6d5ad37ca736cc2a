"""Starts a timer for each side and one for a copy of base, and passes messages to and fro.

What a timer says is as untrusted as any result.
"""

import contextlib
import json
import math
import os
import select
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from passblame.environments import SetupError
from passblame.environments.workspace import Workspace
from passblame.results import limits
from passblame_runner import laps
from passblame_runner.decode import Decoder, FieldError
from passblame_runner.excerpts import without_noise
from passblame_runner.laps import Lap, Order, Ready
from passblame_runner.processes.group import Ended

CONTROL = "control"
MAX_REPLY_BYTES = 32 * limits.MIB
FAREWELL_SECONDS = 5.0
_POLL_SECONDS = 0.05
M = TypeVar("M", Ready, Lap)


@dataclass(frozen=True)
class Place:
    """Where a side's timer runs."""

    workspace: Workspace
    out: Path  # a folder that it may write to
    arguments: tuple[str, ...]  # the end of its command line


class Broken(SetupError):
    """A timer has died, hangs or talks nonsense."""


class Late(Broken):
    pass


class Timers:
    def __init__(self, places: Mapping[str, Place], deadline: float) -> None:
        self._places = {**places, **({CONTROL: places["base"]} if "base" in places else {})}
        self._deadline = deadline
        self._timers: dict[str, _Timer] = {}
        self.ready: dict[str, Ready] = {}

    def __enter__(self) -> Self:
        try:
            for name, place in self._places.items():
                self._timers[name] = _Timer(place, name == "head", self._deadline)
            for name, timer in self._timers.items():
                self.ready[name] = ready = timer.receive(Ready, self._deadline)
                if ready.error:
                    raise Broken(ready.error)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        timers, self._timers = self._timers.values(), {}
        for timer in timers:
            timer.dismiss()
        until = time.monotonic() + FAREWELL_SECONDS
        for timer in timers:
            timer.end(until)

    def restart(self) -> None:
        """All of them, since a sandbox that loses one command may end the others."""
        self.__exit__()
        self.__enter__()

    def lap(self, name: str, order: Order, until: float) -> Lap:
        self._timers[name].send(order, until)
        return self._timers[name].receive(Lap, until)


class _Timer:
    def __init__(self, place: Place, hold: bool, deadline: float) -> None:
        folder = Path(tempfile.mkdtemp(dir=place.out))
        self._orders, self._replies = (_pipe(folder / n) for n in (laps.ORDERS, laps.REPLIES))
        self._stop, self._buffer = threading.Event(), bytearray()
        self._ended: Ended | SetupError | None = None
        workspace = place.workspace
        command = [workspace.python, "-m", "passblame_runner.timer", str(folder)]
        command += [*(["--hold"] if hold else []), *place.arguments]

        def run() -> None:
            try:
                self._ended = workspace.shell.run(
                    command,
                    workspace.folder,
                    variables={"PYTHONHASHSEED": "0"},
                    deadline=deadline + FAREWELL_SECONDS,
                    stopped=self._stop.is_set,
                )
            except SetupError as error:
                self._ended = error

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def send(self, order: Order, until: float) -> None:
        line = laps.to_line(order)
        while line:
            if select.select([], [self._orders], [], _POLL_SECONDS)[1]:
                with contextlib.suppress(BlockingIOError):
                    line = line[os.write(self._orders, line) :]
            else:
                self._check(until)

    def receive(self, kind: type[M], until: float) -> M:
        while not self._buffer.endswith(b"\n"):
            if len(self._buffer) > MAX_REPLY_BYTES:
                raise Broken("the timer's answer is too large")
            if select.select([self._replies], [], [], _POLL_SECONDS)[0]:
                with contextlib.suppress(BlockingIOError):
                    self._buffer += os.read(self._replies, 1 << 20)
            else:
                self._check(until)
        line, self._buffer = self._buffer, bytearray()
        try:
            decoder = Decoder(checks={float: _time}, max_items=limits.MAX_ITEMS)
            message: M = decoder.check_for(kind)(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise Broken(f"the timer's answer cannot be read: {error}") from None
        return message

    def dismiss(self) -> None:
        os.close(self._orders)

    def end(self, until: float) -> None:
        try:
            self._thread.join(max(0, until - time.monotonic()))
        finally:
            self._stop.set()
            self._thread.join()
            os.close(self._replies)

    def _check(self, until: float) -> None:
        if time.monotonic() > until:
            raise Late("the timer gave no answer in time")
        if self._thread.is_alive() or select.select([self._replies], [], [], 0)[0]:
            return
        if not isinstance(self._ended, Ended):
            raise Broken(str(self._ended))
        log = without_noise(self._ended.uncoloured)
        last = log.rpartition("\n")[2][:200]
        raise Broken(f"the timer {self._ended.how}{f': {last}' if last else ''}", log or None)


def _pipe(path: Path) -> int:
    """Open at both ends, so that neither party waits for the other to open it."""
    os.mkfifo(path)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)


def _time(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < 1e15 or math.isnan(value):
        raise FieldError("is no time")
    return float(value)
