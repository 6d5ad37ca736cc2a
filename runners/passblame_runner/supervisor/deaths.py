"""Words the record of a test whose process died, from what that process printed."""

import os
import re
import signal
from dataclasses import replace

from passblame_runner import excerpts, sites
from passblame_runner.artifacts import tail
from passblame_runner.processes.fork import describe_exit
from passblame_runner.processes.group import Ended
from passblame_runner.recording.journal import Entry
from passblame_runner.recording.settings import Settings
from passblame_runner.records import Location, Outcome, Site, Test

# pytest's exit codes for: all passed, some failed, none collected.
ORDINARY_EXITS = (0, 1, 5)
# Under xdist pytest outlives the test, and goes on to report on the others.
_SUMMARY = re.compile(r"^=+ (?:FAILURES|ERRORS|warnings summary|short test summary)", re.MULTILINE)


def record_of_death(entry: Entry, ended: Ended, settings: Settings, alone: bool) -> Test:
    """`alone` says that no other test died with the same output."""
    if ended.code == -signal.SIGKILL:
        # Nobody but the machine sends this, so it says nothing about the code under test.
        outcome, why = Outcome.NOT_JUDGED, "was killed, probably for want of memory"
    elif ended.code is None or ended.code in ORDINARY_EXITS:
        outcome, why = Outcome.FAILED, "died"
    else:
        outcome, why = Outcome.FAILED, f"died with {describe_exit(ended.code)}"
    output = _SUMMARY.split(ended.uncoloured)[0]
    dumps = [dump for dump in excerpts.dumps(output) if alone or _is_of(dump, entry.id)]
    place, site = None, Site()
    if dumps:
        calls = _own_calls(dumps[-1], entry.id, settings)
        place, site = (calls[-1], sites.joined(calls)) if calls else (None, site)
        statement = sites.site_at(place).statement if place else ""
        log = excerpts.ending_in(str(dumps[-1]), place, statement, dumps[-1].headline)
    else:
        log = excerpts.without_noise(output) if alone else ""
    log = tail(log.replace(settings.root + os.sep, ""))
    message, location = f"the test's process {why}", place and settings.relative(place)
    test = Test(entry.id, outcome, message, log or None, location, site=site)
    return replace(test, body=entry.body, values=entry.values)


def _own_calls(dump: excerpts.Dump, test: str, settings: Settings) -> list[Location]:
    """From the test inwards: a conftest's hooks and the test's decorators lie around it."""
    own = [(at, name) for at, name in dump.frames if settings.owns(at.path)]
    own = [(at, name) for at, name in own if name not in sites.INLINED]
    function = test.partition("[")[0].split("::")[-1]
    start = next((number for number, (_, name) in enumerate(own) if name == function), 0)
    outer = [at for at, name in own[start:-1] if not name.startswith("pytest_")]
    return outer + [at for at, _ in own[-1:]]


def _is_of(dump: excerpts.Dump, test: str) -> bool:
    file, *names = test.partition("[")[0].split("::")
    return any(at.path.endswith(file) and names[-1:] in ([], [name]) for at, name in dump.frames)
