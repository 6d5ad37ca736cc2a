"""`passblame init`: write a repository's config and workflow, and say what is left to do."""

import os
import re
from pathlib import Path

import click
import yaml

from passblame.config import CONFIG_PATH, Config, ConfigError, EngineName, parse_config
from passblame.environments.git import ask_git
from passblame.setup import app, origin, workflows
from passblame.templating.engine import template
from passblame_runner.gpus import DEFAULT_ARCH, GPUS

TEST_FOLDERS = ("tests", "test", "python/tests", "python/test")
_PIN_URL = re.compile(r"(https?|ssh|git|file)://(\w[\w.-]*@)?[\w.:%+~/-]+", re.ASCII)


@click.command()
@click.option(
    "--engine",
    type=click.Choice([engine.value for engine in EngineName], case_sensitive=False),
    help="Where the bot runs jobs: on your Actions runners (the default), or on its own machine.",
)
@click.option("--serverless", is_flag=True, help="No bot: a workflow reports in the step summary.")
@click.option("--tests", multiple=True, help="A test file or folder. May be repeated.")
@click.option("--label", "labels", multiple=True, help="A label of the runner. May be repeated.")
@click.option("--arch", type=click.Choice(list(GPUS)), default=DEFAULT_ARCH, show_default=True)
@click.option(
    "--workflow-in",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A checkout of the private repository that is to hold the job workflow.",
)
@click.option(
    "--git-url", help="Where the workflow installs passblame from. [default: as this one]"
)
@click.option("--commit", help="The full SHA to install. [default: this one's]")
@click.option("--public-url", envvar="PASSBLAME_PUBLIC_URL", help="Where GitHub reaches the bot.")
@click.option(
    "--overwrite",
    type=click.Choice(["config", "workflow"]),
    multiple=True,
    help="Replace that file if it differs. May be repeated.",
)
def init(
    engine: str | None,
    serverless: bool,
    tests: tuple[str, ...],
    labels: tuple[str, ...],
    arch: str,
    workflow_in: Path | None,
    git_url: str | None,
    commit: str | None,
    public_url: str | None,
    overwrite: tuple[str, ...],
) -> None:
    """Write this repository's config and workflow, and say how to register the App.

    A file that is already there is kept, unless --overwrite names it.
    """
    top = _top(Path.cwd())
    kept = None if "config" in overwrite else _existing_config(top)
    chosen = EngineName(engine or (kept.engine if kept else EngineName.ACTIONS))
    if serverless and engine:
        raise click.UsageError("--serverless has no bot, and so no --engine.")
    dispatched = chosen is EngineName.ACTIONS and not serverless
    if (labels or workflow_in) and not dispatched:
        raise click.UsageError("--label and --workflow-in are for the actions engine.")
    elsewhere = _name_of(workflow_in) if workflow_in else None
    text = _config_text(top, tests, dispatched, labels, arch, elsewhere)
    config = kept or _parsed(text)

    files = [("config", top / CONFIG_PATH, text)]
    pin = origin.Pin()
    if serverless or dispatched:
        if dispatched and config.workflow.repository and not workflow_in:
            raise click.UsageError(
                f"The workflow lives in {config.workflow.repository}: "
                "name a checkout of it with --workflow-in."
            )
        pin = _pin(git_url, commit)
        source = workflows.TRIAGE_WORKFLOW if serverless else workflows.JOB_WORKFLOW
        folder = (_top(workflow_in) if workflow_in else top) / workflows.FOLDER
        path = folder / (source if serverless else config.workflow.file)
        files.append(("workflow", path, workflows.pinned(source, pin)))
    written = [
        (kind, os.path.relpath(path), _write(path, content, kind in overwrite))
        for kind, path, content in files
    ]

    home = origin.home_of(top)
    message = template("setup/init.txt.j2")
    facts = {
        "written": written,
        "options_unused": bool(kept and (tests or labels or arch != DEFAULT_ARCH))
        or bool(kept and dispatched and kept.engine is not chosen)
        or bool(kept and elsewhere and kept.workflow.repository != elsewhere),
        "serverless": serverless,
        "dispatched": dispatched,
        "pin": pin,
        "pin_is_local": (pin.url or "").startswith("file:"),
        "home": home,
        "enterprise": home and home.site != "https://github.com",
        "elsewhere": config.workflow.repository,
        "labels": config.matrix[0].cell.labels or ("self-hosted",),
        "permissions": app.permissions(chosen),
        "events": app.events(chosen),
        "link": home and app.registration_url(home, chosen, public_url),
        "public_url": public_url and public_url.rstrip("/"),
    }
    click.echo(message.render(facts), nl=False)


def _top(folder: Path) -> Path:
    if top := ask_git(folder, "rev-parse", "--show-toplevel"):
        return Path(top)
    raise click.ClickException(f"{folder} is not in a git repository.")


def _name_of(checkout: Path) -> str:
    if home := origin.home_of(checkout):
        return home.name
    raise click.ClickException(f"{checkout} has no `origin` remote that names a GitHub repository.")


def _existing_config(top: Path) -> Config | None:
    path = top / CONFIG_PATH
    try:
        return parse_config(path.read_bytes()) if path.is_file() else None
    except ConfigError as error:
        raise click.ClickException(f"{error}\nMend it, or pass --overwrite config.") from None


def _config_text(
    top: Path,
    tests: tuple[str, ...],
    dispatched: bool,
    labels: tuple[str, ...],
    arch: str,
    elsewhere: str | None,
) -> str:
    for test in tests:
        if not Path(test.partition("::")[0]).exists():
            raise click.BadParameter(f"there is no {test}", param_hint="--tests")
    paths = [os.path.relpath(test, top) for test in tests]
    paths = paths or [next((name for name in TEST_FOLDERS if (top / name).is_dir()), ".")]
    return template("setup/passblame.yml.j2").render(
        flow=lambda value: yaml.safe_dump([value], default_flow_style=True, width=10**6)[1:-2],
        tests=paths,
        has_requirements=(top / "requirements.txt").is_file(),
        dispatched=dispatched,
        labels=list(labels or ["self-hosted"]),
        arch=arch,
        elsewhere=elsewhere,
    )


def _parsed(text: str) -> Config:
    try:
        return parse_config(text.encode())
    except ConfigError as error:
        raise click.UsageError("\n".join(mistake.message for mistake in error.mistakes)) from None


def _pin(git_url: str | None, commit: str | None) -> origin.Pin:
    own = origin.installed_pin()
    url = origin.git_url(git_url) if git_url else own.url
    commit = (commit or own.commit or "").strip().lower()
    missing = [option for option, value in (("--git-url", url), ("--commit", commit)) if not value]
    if missing:
        raise click.UsageError(
            "The workflow installs passblame from git, and this copy does not tell where a "
            f"runner can get it. Pass {' and '.join(missing)}."
        )
    if not _PIN_URL.fullmatch(url or ""):
        raise click.BadParameter(f"{url!r} is not a plain git URL", param_hint="--git-url")
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise click.BadParameter("a branch or a short SHA can move", param_hint="--commit")
    return origin.Pin(url, commit)


def _write(path: Path, text: str, overwrite: bool) -> str:
    """Returns what became of the file."""
    try:
        existed = path.exists()
        if existed and path.read_text("utf-8-sig", errors="replace") == text:
            return "unchanged"
        if existed and not overwrite:
            return "kept"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"{path}: {error.strerror}") from None
    return "replaced" if existed else "wrote"
