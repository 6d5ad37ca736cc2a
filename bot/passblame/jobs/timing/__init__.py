"""A follow-up job's timing of calls. Each side's tests run in a timer, and these take turns."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from passblame.environments.process import Stopped
from passblame.jobs.errors import error_and_log
from passblame.jobs.timing.changes import only_tests_differ
from passblame.jobs.timing.session import Session
from passblame.jobs.timing.timers import Place, Timers
from passblame.spec import JobSpec, Side
from passblame_runner.records import RESULTS_FILE, End, Environment, Record, to_line

__all__ = ["Place", "only_tests_differ", "time_calls"]


def time_calls(
    spec: JobSpec,
    place: Callable[[Side], Place],
    only_tests: bool,
    opening: Environment,
    out: Path,
    deadline: float,
) -> None:
    """Appends a closed section, whatever happens."""
    began, session = time.monotonic(), None
    error: str | None = None
    log: str | None = None
    try:
        with Timers({side.name: place(side) for side in spec.sides}, deadline) as timers:
            opening = replace(opening, device="cuda", gpu=timers.ready["head"].gpu)
            session = Session(timers, spec.only_tests, spec.every_call, deadline, only_tests)
            session.run()
    except Stopped as signal:
        error, log = error_and_log(signal)
        raise
    except Exception as failure:
        error, log = error_and_log(failure)
    finally:
        timed = session.records() if session else []
        closing = End(0, 0, error, log, round(time.monotonic() - began, 3), timed=len(timed))
        records: list[Record] = [opening, *timed, closing]
        with open(out / RESULTS_FILE, "a", encoding="utf-8") as results:
            results.writelines(map(to_line, records))
