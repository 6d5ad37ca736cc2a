"""`passblame triage`: base against head, as the bot compares a pull request."""

from typing import Any

import click

from passblame.cli.commits import Commits, choose_commits
from passblame.cli.html_file import html_option
from passblame.cli.output import progress
from passblame.cli.suite import Suite, suite_options, with_option
from passblame.config import Config
from passblame.spec import Side


@click.command(options_metavar="[OPTIONS] [--]")
@click.option("--base", metavar="REF", help="A commit, or a branch to take the merge base with.")
@with_option("--base-with", "base_with", "base's")
@click.option("--base-python", metavar="EXE", help="Base's environment.")
@click.option("--head", metavar="REF", help="A commit.  [default: the working folder]")
@with_option("--head-with", "head_with", "head's")
@click.option("--head-python", metavar="EXE", help="Head's environment.")
@with_option("--with", "both_with", "both sides'")
@click.option(
    "--reuse/--no-reuse",
    default=None,
    help="With no GPU, take base's verdict on launches that are the same.  [default: reuse]",
)
@click.option(
    "--select/--no-select",
    default=None,
    help="On head, run only the files of tests that use a changed file.",
)
@suite_options
@html_option
def triage(
    base: str | None,
    base_with: tuple[str, ...],
    base_python: str | None,
    head: str | None,
    head_with: tuple[str, ...],
    head_python: str | None,
    both_with: tuple[str, ...],
    reuse: bool | None,
    select: bool | None,
    **options: Any,
) -> int:
    """Run a pytest suite on base and head, and report what is new.

    A side with no ref is the working folder as it is. With no option for either side, base is
    where this branch left the default branch.

    \b
    passblame triage --base main
    passblame triage --base-with triton==3.5.1 --head-with triton==3.8.0 -- tests
    """
    suite = Suite(**options)
    commits = Commits()
    if (
        base is not None
        or head is not None
        or not any((base_with, base_python, head_with, head_python))
    ):
        commits = choose_commits(suite.project, base, head)
        progress(f"comparing {commits.head_words} against {commits.base_words}")
    # Both sides or neither: were only one to get its pins, the other's compiler would be blamed.
    configured = bool(commits.base or commits.head)
    sides = [
        Side("base", commits.base, suite.recipe(base_with + both_with, base_python, configured)),
        Side("head", commits.head, suite.recipe(head_with + both_with, head_python, configured)),
    ]
    config = suite.project.config or Config()
    return suite.report(
        sides,
        config.reuse if reuse is None else reuse,
        config.select if select is None else select,
        base_commit=commits.base,
        head_commit=commits.head,
        base_branch=commits.branch,
    )
