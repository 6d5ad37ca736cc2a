"""Runs the jobs that follow a terminal's first one, each as soon as it is planned."""

from dataclasses import replace
from pathlib import Path

import click

from passblame.cli.output import progress as say
from passblame.compare import Comparison
from passblame.jobs.execute import Execution
from passblame.phases import Planned, Progress, Rules, comparison, next_job
from passblame.results import Results, ResultsError, read_results
from passblame.spec import JobSpec
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE


def finish(execution: Execution, spec: JobSpec, out: Path, rules: Rules) -> Comparison:
    """`out` holds the results of `spec`. Each later job gets a folder inside it."""
    results = _read(out)
    progress = Progress(results.side("base") if len(spec.sides) > 1 else None, results.side("head"))
    while planned := next_job(progress, so_far := comparison(progress, rules), rules, spec):
        _announce(planned)
        folder = out / ("retry" if planned.retry else "follow-up")
        execution.run(replace(planned.spec, id=folder.name), folder)
        for artifact in (folder / ARTIFACTS_FOLDER).glob("*"):
            (out / ARTIFACTS_FOLDER).mkdir(exist_ok=True)
            artifact.replace(out / ARTIFACTS_FOLDER / artifact.name)
        if planned.retry:
            progress = replace(progress, retry=planned.retry, retried=_read(folder))
        else:
            progress = replace(progress, follow_up=_read(folder))
    return so_far


def _announce(planned: Planned) -> None:
    if retry := planned.retry:
        what = "suspected rows" if retry.rounds > 1 else "newly failed tests"
        say(f"running the {what} again ({len(retry.tests)})")
    elif tests := planned.spec.only_tests:
        why = "to time their launches" if planned.spec.profile else "to find whose change it is"
        say(f"running tests again {why} ({len(tests)})")


def _read(folder: Path) -> Results:
    try:
        return read_results(folder / RESULTS_FILE)
    except ResultsError as error:
        raise click.ClickException(str(error)) from None
