"""Runs work that may abort or hang in a forked child, and reports how far it got.

A fork costs milliseconds where a new interpreter would import the compiler again, and whatever the
child patches or breaks ends with it.
"""

import contextlib
import faulthandler
import gc
import json
import os
import resource
import select
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

Event = dict[str, Any]

LOG_BYTES = 1 << 20
EXTRA_MEMORY = 12 << 30
# Limits count CPU time, so that a busy machine does not look like a hang. A deadlock uses none,
# and is ended after this many times the limit on the clock.
CLOCK_FACTOR = 10

_leaving: list[int] = []


@dataclass(frozen=True)
class Exit:
    events: list[Event]
    log: str
    error: str | None  # the exception that ended the work, or how the process ended
    killed: bool
    hung: bool


class Parent:
    """The child's line to its parent."""

    def __init__(self, pipe: int) -> None:
        self._pipe = os.fdopen(pipe, "w", encoding="utf-8")

    def send(self, **event: Any) -> None:
        self._pipe.write(json.dumps(event, default=vars) + "\n")
        self._pipe.flush()

    def allow(self, seconds: float) -> None:
        """End this process, or a program that it starts, after so much more CPU time."""
        self.send(allow=seconds)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        _limit(resource.RLIMIT_CPU, int(sum(os.times()[:2]) + seconds) + 2)

    def finish(self) -> NoReturn:
        self.send(finished=True)
        os._exit(0)


def isolated(work: Callable[[Parent], None], seconds: float, limit_memory: bool = True) -> Exit:
    """Run `work` in a child that has `seconds` of CPU time until it allows itself more.

    CUDA reserves more address space than any limit on memory allows.
    """
    with tempfile.TemporaryDirectory(prefix="passblame-") as folder:
        log = Path(folder, "log")
        log.touch()
        reader, writer = os.pipe()
        with warnings.catch_warnings():
            # The child uses none of the parent's threads.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            _child(work, Parent(writer), log, seconds, limit_memory)
        os.close(writer)
        events, stalled = list[Event](), True
        try:
            events, stalled = _listen(reader, seconds)
        finally:
            os.close(reader)
            if stalled:
                os.kill(child, signal.SIGKILL)
            code = _reap(child, finished=bool(events) and "finished" in events[-1])
        with log.open("rb") as file:
            text = file.read(LOG_BYTES).decode(errors="replace")
    last = events[-1] if events else {}
    if last.get("finished") or "error" in last:
        return Exit(events, text, last.get("error"), killed=False, hung=False)
    hung = stalled or code in (-signal.SIGPROF, -signal.SIGXCPU)
    return Exit(events, text, describe_exit(code), killed=True, hung=hung)


def _reap(child: int, finished: bool) -> int:
    """The copy of a large process is slow to take apart, so one that has finished is left to it."""
    while _leaving:
        with contextlib.suppress(ChildProcessError, IndexError):
            os.waitpid(_leaving.pop(), 0)
    if finished:
        _leaving.append(child)
        return 0
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exit status {code}"
    return f"signal {-code} ({signal.strsignal(-code)})"


def _child(
    work: Callable[[Parent], None], parent: Parent, log: Path, seconds: float, limit_memory: bool
) -> NoReturn:
    try:
        gc.disable()  # a collection would copy the parent's pages and run its finalisers
        sys.settrace(None)
        faulthandler.disable()
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        sys.stdout = sys.stderr = log.open("a", buffering=1, encoding="utf-8")
        os.dup2(sys.stderr.fileno(), 1)
        os.dup2(sys.stderr.fileno(), 2)
        tempfile.tempdir = str(log.parent)
        _limit(resource.RLIMIT_CORE, 0)
        if limit_memory:
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            _limit(resource.RLIMIT_AS, pages * resource.getpagesize() + EXTRA_MEMORY)
        parent.allow(seconds)
        work(parent)
        parent.finish()
    except BaseException as error:
        parent.send(error="".join(traceback.format_exception_only(error)).strip())
    finally:
        os._exit(1)


def _limit(which: int, value: int) -> None:
    hard = resource.getrlimit(which)[1]
    resource.setrlimit(which, (value if hard == resource.RLIM_INFINITY else min(value, hard), hard))


def _listen(pipe: int, seconds: float) -> tuple[list[Event], bool]:
    """The child's events until its last, and whether it fell silent instead."""
    events: list[Event] = []
    pending = bytearray()
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    while poll.poll(seconds * CLOCK_FACTOR * 1000):
        chunk = os.read(pipe, 1 << 20)
        if not chunk:
            return events, False
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for event in map(json.loads, lines):
                seconds = event.get("allow", seconds)
                events.append(event)
                if "finished" in event:
                    return events, False
    return events, True
