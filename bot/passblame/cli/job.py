"""`passblame job`: what both engines run. The tested code is not trusted."""

import os
import re
import sys
import tempfile
from pathlib import Path

import click

from passblame.cli.out import claim
from passblame.cli.output import progress
from passblame.environments.git import Remote, ask_git
from passblame.environments.named_paths import JOB_FOLDER_PREFIX
from passblame.environments.process import Stopped, stopping_on_signals
from passblame.environments.sandbox import Sandbox, landlock, why_unusable
from passblame.environments.workspace import Host
from passblame.jobs.execute import Execution
from passblame.spec import MAX_SPEC_BYTES, SpecError, from_json

_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("spec_file", metavar="SPEC", type=click.Path(exists=True, dir_okay=False))
@click.option("--source", required=True, help="The repository: a path or a URL.")
@click.option("--out", required=True, type=_FOLDER, help="For results.jsonl and its artifacts.")
@click.option("--work", type=_FOLDER, help="Where to make the scratch folder.")
@click.option("--evidence", type=_FOLDER, help="A folder with what base has shown, to reuse.")
@click.option("--token-stdin", is_flag=True, help="Read a token for the URL from standard input.")
@click.option("--confine", is_flag=True, help="Run tested code in a sandbox.")
@click.option(
    "--sandbox",
    "tool",
    type=click.Choice([each.value for each in Sandbox]),
    help="With --confine, the one to use.  [default: bubblewrap]",
)
@click.option(
    "--hide",
    multiple=True,
    type=click.Path(path_type=Path),
    help="With --confine, keep this file or folder out of sight. May be repeated.",
)
def job(
    spec_file: str,
    source: str,
    out: Path,
    work: Path | None,
    evidence: Path | None,
    token_stdin: bool,
    confine: bool,
    tool: str | None,
    hide: tuple[Path, ...],
) -> int:
    """Carry out a job's spec: check each side out, make its environment and run its tests.

    Exits 0 once every side has its section in results.jsonl, even one that says what broke.
    """
    try:
        with open(spec_file, "rb") as stream:
            spec = from_json(stream.read(MAX_SPEC_BYTES + 1))
    except SpecError as error:
        raise click.ClickException(str(error)) from None
    if (hide or tool) and not confine:
        raise click.UsageError(f"{'--hide' if hide else '--sandbox'} needs --confine.")
    sandbox = Sandbox(tool or Sandbox.BUBBLEWRAP) if confine else None
    if sandbox and (why := why_unusable(sandbox)):
        raise click.ClickException(why)
    if work and sandbox is Sandbox.LANDLOCK and landlock.lies_in_a_project(work):
        work = None
    root = None
    if os.path.exists(source) or not re.match(r"[^/]+:", source):
        source = os.path.abspath(source)
        if ask_git(Path(source), "rev-parse", "--is-inside-git-dir") != "true":
            root = Path(source)
    remote = Remote(source, sys.stdin.readline().strip() if token_stdin else None)
    # The source holds both sides' code, and perhaps the credentials that fetched it.
    hidden = (*hide, out, Path(source)) if source.startswith("/") else (*hide, out)
    host = Host(root, trusted=False, sandbox=sandbox, hidden=hidden, progress=progress)
    claim(out)
    try:
        if work:
            work.mkdir(parents=True, exist_ok=True)
        with (
            stopping_on_signals(),
            tempfile.TemporaryDirectory("", JOB_FOLDER_PREFIX, work, True) as scratch,
        ):
            Execution(host, Path(scratch).resolve(), remote, evidence=evidence).run(spec, out)
    except Stopped as signal:
        progress(f"stopped by {signal}")
    except OSError as error:
        raise click.ClickException(f"the job's folders cannot be written: {error}") from None
    return 0
