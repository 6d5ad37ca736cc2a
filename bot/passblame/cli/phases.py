"""Runs the jobs that follow a terminal's first one, each as soon as it is planned."""

from dataclasses import replace
from pathlib import Path

import click

from passblame.cli.output import progress as say
from passblame.compare import Comparison, Conclusion
from passblame.compare.model import Doubt, Gap
from passblame.environments.process import Stopped
from passblame.jobs.errors import error_and_log
from passblame.jobs.execute import Execution
from passblame.phases import Planned, Progress, Rules, comparison, next_job
from passblame.results import Results, ResultsError, read_results
from passblame.spec import JobSpec, Phase, after_the_first, selecting
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE


class CutShort(Stopped):
    def __init__(self, so_far: Comparison) -> None:
        self.so_far = so_far


def finish(
    execution: Execution, spec: JobSpec, out: Path, rules: Rules, stopped: Stopped | None
) -> Comparison:
    """`out` holds the results of `spec`. Each later job gets a folder in it. Raises `CutShort`."""
    results = _read(out)
    base = results.side("base") if len(spec.sides) > 1 else None
    progress = Progress(base, results.side("head"), selected=execution.selected)
    spec = selecting(after_the_first(spec), execution.selected or spec.only_tests)
    while not stopped:
        so_far = comparison(progress, rules)
        if not (planned := next_job(progress, so_far, rules, spec)):
            return so_far
        _announce(planned, so_far)
        folder = out / (planned.phase.value if planned.retry else "follow-up")
        stopped = execution.until_stopped(replace(planned.spec, id=folder.name), folder)
        for artifact in (folder / ARTIFACTS_FOLDER).glob("*"):
            (out / ARTIFACTS_FOLDER).mkdir(exist_ok=True)
            artifact.replace(out / ARTIFACTS_FOLDER / artifact.name)
        progress = progress.after(planned, _read(folder))
    so_far = comparison(progress, rules)
    # A later job may have been stopped, and what it was to show is then not shown.
    doubts = so_far.doubts or (Doubt("head", Gap.BROKE, error_and_log(stopped)[0]),)
    verdict = Conclusion.INCONCLUSIVE if so_far.verdict is Conclusion.CLEAN else so_far.verdict
    raise CutShort(replace(so_far, doubts=doubts, verdict=verdict))


def _announce(planned: Planned, so_far: Comparison) -> None:
    if planned.phase is Phase.CONFIGS and planned.retry:
        say(f"validating more autotune configs ({len(planned.retry.configs)})")
    elif planned.phase is Phase.TRIALS:
        say(f"running tests many times, as they may fail by chance ({len(so_far.tests_in_doubt)})")
    elif planned.phase is Phase.RETRY:
        rows = so_far.rows.to_repeat if so_far.rows else ()
        what = "suspected rows" if rows else "newly failed tests"
        say(f"running the {what} again ({len(rows or so_far.tests_to_retry)})")
    elif tests := planned.spec.only_tests:
        why = "as their launches differ" if planned.spec.profile else "to find whose change it is"
        say(f"running tests again {why} ({len(tests)})")


def _read(folder: Path) -> Results:
    try:
        return read_results(folder / RESULTS_FILE)
    except ResultsError as error:
        raise click.ClickException(str(error)) from None
