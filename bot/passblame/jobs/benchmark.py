"""A job whose sides run a command of the repository's, and read the results that it writes."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from passblame.environments import SetupError
from passblame.environments.process import Stopped
from passblame.environments.workspace import Workspace
from passblame.jobs.errors import error_and_log
from passblame.jobs.fresh_results import watching
from passblame.results import ResultsError, Section, limits
from passblame.results.formats.files import import_files, imported_environment
from passblame.spec import JobSpec, Side
from passblame_runner.processes.group import to_stderr
from passblame_runner.records import RESULTS_FILE, End, Measurement, Outcome, Record, to_line

ROWS_VARIABLE = "PASSBLAME_ROWS"
_SPARE_TIME = 1.25  # a round is begun only with this many times its expected length left


@dataclass
class _Taken:
    """What one side has given so far."""

    side: Side
    first: Section = field(default_factory=Section)
    rows: list[Measurement] = field(default_factory=list)
    error: SetupError | None = None
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    outputs: set[Path] = field(default_factory=set)  # files in which the command keeps old rows


@dataclass
class CommandJob:
    spec: JobSpec
    scratch: Path
    workspace: Callable[[JobSpec, Side, float], Workspace]
    progress: Callable[[str], None]

    def run(self, out: Path, end: float) -> None:
        """Append a closed section for each side, whatever happens."""
        sides = [_Taken(side) for side in self.spec.sides]
        try:
            self._rounds(sides, end)
        except Stopped as signal:
            _blame(sides, SetupError(*error_and_log(signal)))
            raise
        except Exception as failure:
            _blame(sides, SetupError(f"the job broke: {failure!r:.300}"))
        finally:
            with open(out / RESULTS_FILE, "a", encoding="utf-8") as file:
                file.writelines(line for taken in sides for line in self._lines(taken))

    def _rounds(self, sides: list[_Taken], end: float) -> None:
        for done, taken in enumerate(sides):
            now = time.monotonic()
            try:
                taken.first = self._once(taken, 1, now + (end - now) / (len(sides) - done))
            except SetupError as failure:
                taken.error = failure
                self.progress(f"{taken.side.name}: {failure}")
        if any(taken.error or not taken.rows for taken in sides):
            return
        for number in range(2, self.spec.rounds + 1):
            ended = f"Only {number - 1} of {self.spec.rounds} rounds ran"
            expected = sum(taken.seconds for taken in sides) / (number - 1)
            if time.monotonic() + _SPARE_TIME * expected > end:
                sides[-1].notes.append(f"{ended} within the job's time limit.")
                return
            # The order alternates, so that a machine that warms up favours neither side.
            for taken in sides if number % 2 else reversed(sides):
                try:
                    self._once(taken, number, end)
                except SetupError as failure:
                    taken.notes.append(f"{ended}: {failure}")
                    _close_round(sides, taken, number, failure if time.monotonic() < end else None)
                    return

    def _once(self, taken: _Taken, number: int, deadline: float) -> Section:
        spec, side = self.spec, taken.side
        workspace = self.workspace(spec, side, deadline)
        pattern, folder = side.recipe.results or "", workspace.folder
        variables = {}
        if spec.only_tests:
            wanted = self.scratch / side.name / "given" / "rows"
            wanted.write_text("".join(f"{name}\n" for name in spec.only_tests), "utf-8")
            variables[ROWS_VARIABLE] = str(wanted)
        turn = f", round {number} of {spec.rounds}" if spec.rounds > 1 else ""
        self.progress(f"{side.name}: running the command{turn}")
        with watching(folder, pattern, taken.outputs, self.scratch) as files:
            began = time.monotonic()
            command = ["sh", "-ec", side.recipe.command or ""]
            done = workspace.shell.run(
                command, folder, variables=variables, deadline=deadline, echo=to_stderr
            )
            taken.seconds += time.monotonic() - began
            failed = SetupError(f"the command {done.how}", done.tail or None)
            if done.code is None:
                raise failed
            if not (written := files.written()):
                raise SetupError(f"{failed} and wrote no results at `{pattern}`", failed.log)
            try:
                section = import_files(written, side.name, None if "" in written else Path(pattern))
            except ResultsError as error:
                raise SetupError(str(error).replace(f"{folder}{os.sep}", ""), failed.log) from None
            stale = files.with_old_rows()
            # Some tools append, and the next run must not read this one's rows.
            if stale or spec.rounds > 1 or folder.is_relative_to(self.scratch):
                files.remove_new()
        if stale:  # nothing tells a row that was carried over from one that came out the same
            self.progress(f"{side.name}: the results hold rows from before, which are taken out")
            taken.outputs |= stale
            return self._once(taken, number, deadline)
        # Test runners exit with an error when a test fails. Any other error may have lost rows.
        bad = any(test.outcome is Outcome.FAILED for test in section.tests)
        if done.code and not bad and not any(launch.problems for launch in section.launches):
            raise failed
        if section.damage:
            raise SetupError(section.damage, failed.log)
        only, mark = set(spec.only_tests), number if spec.rounds > 1 else 0
        rows = (row for row in section.measurements if not only or row.series in only)
        taken.rows += (replace(row, round=mark) if mark else row for row in rows)
        return section

    def _lines(self, taken: _Taken) -> list[str]:
        side, first, only = taken.side, taken.first, set(self.spec.only_tests)
        opening = first.environment or imported_environment(side.name, "command")
        opening = replace(opening, commit=side.commit, notes=(*opening.notes, *taken.notes))
        tests = [test for test in first.tests if not only or test.id in only]
        launches = [launch for launch in first.launches if not only or launch.test in only]
        records: list[Record] = [*tests, *launches, *taken.rows]
        lines = [to_line(record) for record in records]
        closing = End(len(tests), len(launches), measurements=len(taken.rows))
        if taken.error:
            closing = replace(closing, error=str(taken.error), log=taken.error.log)
        too_many = len(lines) > limits.MAX_RECORDS // 2 - 2
        if too_many or sum(map(len, lines)) > limits.MAX_RESULTS_BYTES // 2 - limits.MIB:
            lines, closing = [], End(0, 0, "the results are too large to be read")
        return [
            to_line(opening),
            *lines,
            to_line(replace(closing, seconds=round(taken.seconds, 3))),
        ]


def _close_round(
    sides: Sequence[_Taken], broken: _Taken, number: int, failure: SetupError | None
) -> None:
    """A round that was cut short counts for neither side, unless head's command failed in it."""
    for taken in sides:
        taken.rows = [row for row in taken.rows if row.round != number]
    if failure and broken.side.name == "head":
        note = f"in round {number}, {failure}"[:200]
        broken.rows += [
            replace(row, value=None, spread=None, note=note, failed=True, round=number)
            for row in broken.rows
            if row.round == 1
        ]


def _blame(sides: Sequence[_Taken], error: SetupError) -> None:
    for taken in sides:
        taken.error = taken.error or error
