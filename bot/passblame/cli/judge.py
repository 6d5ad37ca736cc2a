"""`passblame judge`: whether generated kernels answer their tasks."""

import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from passblame.cli.out import claim, is_foreign, refusal
from passblame.cli.output import print_report, progress
from passblame.cli.suite import anchored, with_option
from passblame.environments import SetupError, sandbox
from passblame.environments.interpreter import active_python, find_python, inspect
from passblame.environments.overlay import overlay
from passblame.environments.process import Stopped, stopping_on_signals
from passblame.judging.batch import Batch, Facts
from passblame.judging.inputs import BadInput, Entry, read_manifest, read_task, read_text
from passblame.judging.model import Rules, Ruling
from passblame.settings import SettingsError, confinement
from passblame.spec import DEVICES
from passblame.templating.rendering import render_template
from passblame_runner import cards
from passblame_runner.answers.order import PRECISIONS
from passblame_runner.gpus import DEFAULT_ARCH, GPUS
from passblame_runner.records import RESULTS_FILE

VERDICTS_FILE, STORE = "verdicts.jsonl", ".passblame-answers"
SECONDS = {"cpu": 120, "cuda": 900}
GIB = {"cpu": 8, "cuda": 64}
_FILE = click.Path(dir_okay=False, path_type=Path)


def _choice(values: Iterable[str]) -> click.Choice[str]:
    return click.Choice(list(values), case_sensitive=False)


@click.command()
@click.argument("task", type=_FILE, required=False)
@click.argument("answer", type=_FILE, required=False)
@click.option("--manifest", type=_FILE, help="Many answers: JSON lines with `task` and `answer`.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where a batch keeps its verdicts, and finds them when it is run again.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Answers to judge at once.  [default: one for each core, or one with a GPU]",
)
@click.option("--format", "view", type=_choice(["text", "json"]), default="text")
@click.option("--device", type=_choice(DEVICES), default="auto", help="Where kernels run.")
@click.option("--arch", type=_choice(GPUS), default=DEFAULT_ARCH, help="With no GPU.")
@click.option("--precision", type=_choice(PRECISIONS), default="fp32", help="For KernelBench.")
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    metavar="N",
    help=f"An answer's time limit.  [default: {SECONDS['cpu']}, or {SECONDS['cuda']} with a GPU]",
)
@click.option(
    "--memory",
    type=click.IntRange(1, 1 << 16),
    metavar="GIB",
    help=f"An answer's memory limit.  [default: {GIB['cpu']}, or {GIB['cuda']} with a GPU]",
)
@click.option("--python", metavar="EXE", help="The environment.  [default: the active one]")
@with_option("--with", "packages", "the environment's own")
def judge(
    task: Path | None,
    answer: Path | None,
    manifest: Path | None,
    out: Path | None,
    jobs: int | None,
    view: str,
    **options: Any,
) -> int:
    """Judge an answer to a task of KernelBench or TritonBench.

    Exits 0 if it is verified, 2 if it is too slow or not judged, and otherwise 1.

    \b
    passblame judge TASK.py ANSWER.py
    passblame judge --manifest answers.jsonl --out verdicts
    """
    try:
        with stopping_on_signals():
            if task and answer and not (manifest or out):
                return _judge_one(task, answer, view, options)
            if manifest and out and not task:
                return _judge_many(read_manifest(manifest), out, jobs, view, options)
    except (BadInput, SetupError, SettingsError, sandbox.NoSandbox) as error:
        raise click.ClickException(str(error)) from None
    except Stopped:
        raise click.Abort from None
    raise click.UsageError("Give TASK.py and ANSWER.py, or --manifest and --out.")


def _judge_one(task: Path, answer: Path, view: str, options: dict[str, Any]) -> int:
    read_task(task), read_text(answer)
    with tempfile.TemporaryDirectory(prefix="passblame-") as store:
        (facts,) = _batch([Entry(str(task), task, answer)], Path(store), **options).run(jobs=1)
    _show("judge/verdict.txt.j2", facts, view)
    return Ruling(facts["verdict"]).exit_code


def _judge_many(
    entries: list[Entry], out: Path, jobs: int | None, view: str, options: dict[str, Any]
) -> int:
    if is_foreign(out / VERDICTS_FILE, b'{"id": '):
        raise click.ClickException(refusal(out / VERDICTS_FILE))
    batch = _batch(entries, out / STORE, **options)
    claim(out)
    batch.store.mkdir(exist_ok=True)
    jobs = jobs or (1 if batch.rules.device == "cuda" else len(os.sched_getaffinity(0)))
    reached: dict[str, Facts] = {}
    try:
        for facts in _with_progress(batch.run(jobs), len(entries)):
            reached[facts["id"]] = facts
    finally:
        with (out / VERDICTS_FILE).open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(reached[x.id]) + "\n" for x in entries if x.id in reached)
        with (out / RESULTS_FILE).open("w", encoding="utf-8") as file:
            file.writelines(batch.lines())
    counts = Counter(facts["verdict"] for facts in reached.values())
    verdicts = {each.value: counts[each.value] for each in Ruling}
    _show("judge/batch.txt.j2", {"verdicts": verdicts, "file": str(out / VERDICTS_FILE)}, view)
    codes = {Ruling(each).exit_code for each in counts}
    return 1 if 1 in codes else max(codes)


def _with_progress(verdicts: Iterator[Facts], total: int) -> Iterator[Facts]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(verdicts, "Judging", total, console=Console(stderr=True), transient=True)
        return
    for done, facts in enumerate(verdicts, 1):
        yield facts
        progress(f"{done:,} of {total:,}: {facts['id']!r} is {facts['verdict']}")


def _show(template: str, facts: Facts, view: str) -> None:
    print_report(
        json.dumps(facts, indent=2) if view == "json" else render_template(template, facts)
    )


def _batch(
    entries: list[Entry],
    store: Path,
    device: str,
    arch: str,
    precision: str,
    seconds: int | None,
    memory: int | None,
    python: str | None,
    packages: tuple[str, ...],
) -> Batch:
    interpreter, packages = (
        inspect(find_python(python, active_python())),
        tuple(map(anchored, packages)),
    )
    versions = {name: each.version for name, each in interpreter.installed().items()}
    # Once, here: a failed install is no answer's fault.
    for folder in reversed(overlay(packages, interpreter, progress=progress)):
        found = (path.stem.partition("-") for path in folder.glob("*.dist-info"))
        versions |= {name.lower(): version for name, _, version in found}
    if lacking := [name for name in ("torch", "triton") if name not in versions]:
        raise SetupError(f"{interpreter.executable} has no {lacking[0]}: give --python or --with")
    if device == "auto":
        usable = not str(versions["torch"]).endswith("+cpu") and cards.visible().cards
        device = "cuda" if usable else "cpu"
    rules = Rules(
        python=interpreter.executable,
        packages=packages,
        device=device,
        arch=arch,
        precision=precision,
        seconds=seconds or SECONDS[device],
        memory=(memory or GIB[device]) << 30,
        sandbox=sandbox.choose(confinement(os.environ.get("PASSBLAME_SANDBOX") or "auto")),
    )
    return Batch(rules, entries, store, str(versions["triton"]))
