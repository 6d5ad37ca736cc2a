"""Which files of tests a change can reach, by what base's run used."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from passblame.compare.identity import file_of
from passblame.config import Config
from passblame.config.triggers import is_listed
from passblame.phases.changes import changed_functions
from passblame.results import Section
from passblame_runner.records import Outcome, Use

MAX_FILES = 25  # each costs the bot two requests

Changes = Mapping[str, Sequence[range]]  # the lines on base of each file's changed functions


def trace(
    config: Config,
    paths: Collection[str] | None,
    versions: Callable[[str], tuple[bytes | None, bytes | None]],
) -> Changes | None:
    """None if some change cannot be traced. `versions` gives a file on base and on head."""
    pins, ignored = config.requirement_files, config.triggers.ignore_paths
    watched = {path for path in paths or () if path in pins or not is_listed(path, ignored)}
    if not 0 < len(watched) <= MAX_FILES or not all(path.endswith(".py") for path in watched):
        return None
    changes = {}
    for path in sorted(watched):
        if (lines := changed_functions(*versions(path))) is None:
            return None
        changes[path] = lines
    return changes


def select(base: Section, changes: Changes | None) -> tuple[str, ...]:
    """Files of tests. None of them means all."""
    if not changes or not base.complete:
        return ()
    traced, chosen, used = set(), set(), set()
    for use in base.uses:
        if use.by != Use.ANY:
            traced.add(use.by)
            used.add(use.path)
            if use.path == Use.ANY or use.path in changes:
                chosen.add(use.by)
        elif _reaches(changes, use):
            return ()
    # A file that no test was seen to use may be used out of sight, as by another process.
    if not used.issuperset(changes):
        return ()
    files = _files_of_tests(base)
    chosen = (chosen | (files - traced)) & files
    if chosen == files or not any(file_of(launch.test) in chosen for launch in base.launches):
        return ()
    return tuple(sorted(chosen))


def _reaches(changes: Changes, use: Use) -> bool:
    if use.path not in changes:
        return use.path == Use.ANY
    return not use.line or any(use.line in lines for lines in changes[use.path])


def narrowed(base: Section, selected: Collection[str]) -> tuple[Section, int]:
    """Base without the files that head left out, and how many tests those hold."""
    out = _files_of_tests(base).difference(selected)
    tests = tuple(test for test in base.tests if file_of(test.id) not in out)
    launches = tuple(launch for launch in base.launches if file_of(launch.test) not in out)
    ran = (test for test in base.tests if test.outcome is not Outcome.DESELECTED)
    count = len({test.id for test in ran if file_of(test.id) in out})
    return replace(base, tests=tests, launches=launches), count


def _files_of_tests(side: Section) -> set[str]:
    return {file_of(test.id) for test in side.tests if "::" in test.id or test.id.endswith(".py")}
