"""`passblame run`: one side, in which every finding is new."""

from typing import Any

import click

from passblame.cli.html_file import html_option
from passblame.cli.suite import Suite, suite_options, with_option
from passblame.spec import Side


@click.command(options_metavar="[OPTIONS] [--]")
@with_option("--with", "packages", "the environment's own")
@suite_options
@html_option
def run(packages: tuple[str, ...], **options: Any) -> int:
    """Run a pytest suite in this folder and validate every kernel launch.

    With no PYTEST_ARGS it runs the tests that the config names.

    \b
    passblame run --with triton==3.8.0 -- tests -k attention
    """
    suite = Suite(**options)
    return suite.report([Side("head", None, suite.recipe(packages, None, configured=False))])
