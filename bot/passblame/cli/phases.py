"""What follows a terminal's first job, as in the bot: the retry, then the follow-up."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from passblame.cli.output import progress
from passblame.compare import Comparison, Profiling, compare
from passblame.config import Config
from passblame.jobs.execute import Execution
from passblame.phases.follow_up import plan_follow_up
from passblame.phases.retry import plan_retry, settle
from passblame.results import Results, ResultsError, read_results
from passblame.spec import JobSpec
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE


def compare_and_follow_up(
    execution: Execution, spec: JobSpec, out: Path, config: Config, profiling: Profiling
) -> Comparison:
    """`out` holds the results of `spec`. Each later job gets a folder inside it."""
    results = _read(out)
    base, head = results.side("base") if len(spec.sides) > 1 else None, results.side("head")
    comparing: Callable[..., Comparison] = partial(compare, base, head)
    rules: dict[str, Any] = {
        "accepted": config.known_reasons,
        "blocking": config.block,
        "profiling": profiling,
    }
    comparison = comparing(**rules)
    if base and (retry := plan_retry(comparison, same_job=True)):
        what = "suspected rows" if retry.rounds > 1 else "newly failed tests"
        progress(f"running the {what} again ({len(retry.tests)})")
        execution.run(retry.job(spec, "retry"), out / "retry")
        comparing = partial(settle, base, head, retry, _read(out / "retry"))
        comparison = comparing(**rules)
    if (follow_up := plan_follow_up(comparison)) is None:
        return comparison
    if follow_up.tests:
        why = "to time their launches" if follow_up.profile else "to find whose change it is"
        progress(f"running tests again {why} ({len(follow_up.tests)})")
    folder = out / "follow-up"
    execution.run(follow_up.job(spec, "follow-up"), folder)
    for artifact in (folder / ARTIFACTS_FOLDER).glob("*"):
        (out / ARTIFACTS_FOLDER).mkdir(exist_ok=True)
        artifact.replace(out / ARTIFACTS_FOLDER / artifact.name)
    return comparing(**rules, follow_up=_read(folder))


def _read(folder: Path) -> Results:
    try:
        return read_results(folder / RESULTS_FILE)
    except ResultsError as error:
        raise click.ClickException(str(error)) from None
