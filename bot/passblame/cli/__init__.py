"""The `passblame` command. A subcommand's module is imported only when it is the one to run."""

import importlib
import itertools
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from passblame import __version__

COULD_NOT_TELL = 2  # 1 means new findings, so nothing that goes wrong may exit with it

_COMMANDS = {
    "run": "Run a pytest suite and validate every kernel launch.",
    "triage": "Run a suite on base and head, and report what is new.",
    "bisect": "Find the commit or compiler release that brought a finding.",
    "diff": "Compare two results files.",
    "judge": "Judge generated kernels against KernelBench or TritonBench.",
    "trace": "Show where inside the kernels the time went.",
    "replay": "Show a reproducer's fault again.",
    "init": "Write a repository's config and workflow.",
    "doctor": "Check permissions, config and the runner's environment.",
    "serve": "Run the bot.",
    "job": "Carry out a job's spec, as the bot's engines do.",
}
_REPORTING = ("run", "triage", "diff")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            command: click.Command = getattr(
                importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
            )
            return command
        if not ctx.resilient_parsing and not cmd_name.startswith("-"):
            from difflib import get_close_matches

            hint = "".join(f" Did you mean {c}?" for c in get_close_matches(cmd_name, _COMMANDS, 1))
            ctx.fail(f"No such command {cmd_name!r}.{hint} Commands: {', '.join(_COMMANDS)}")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="passblame %(version)s")
def passblame() -> None:
    """Was it the PR, the compiler or noise? Names the pass behind a GPU kernel regression.

    run, triage and diff exit 0 for nothing new, 1 for new findings and 2 if they could not tell.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        code = passblame.main(arguments, prog_name="passblame", standalone_mode=False)
        sys.exit(code if isinstance(code, int) else 0)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and arguments[0] in ("run", "triage"):
            hint = f"{error.format_message()} pytest's options go after `--`."
            error = click.UsageError(hint, error.ctx)
        error.show()
        why = error.format_message()
    except (click.Abort, KeyboardInterrupt):
        click.echo(why := "passblame was stopped", err=True)
    except Exception as error:
        import traceback

        traceback.print_exc()
        why = f"passblame broke: {error!r}"
    view = _format_asked_for(arguments)
    if view in ("json", "markdown"):
        try:
            from passblame.cli.output import show_failure

            show_failure(why, view)
        except Exception:
            os.write(2, b"passblame could not write its report\n")
    sys.exit(COULD_NOT_TELL)


def _format_asked_for(arguments: list[str]) -> str | None:
    """Read by hand, since it must be known also when the other arguments cannot be parsed."""
    if not arguments or arguments[0] not in _REPORTING:
        return None
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    words = [word for argument in own for word in argument.split("=", 1)]
    chosen = [view for option, view in itertools.pairwise(words) if option == "--format"]
    return chosen[-1].lower() if chosen else None
