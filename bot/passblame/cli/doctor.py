"""`passblame doctor`: what stands between this setup and a verdict, each with its fix."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from passblame.config import CONFIG_PATH, Config, ConfigError, EngineName, parse_config
from passblame.environments.git import ask_git
from passblame.settings import Confinement, SettingsError, load_settings
from passblame.setup import origin
from passblame.setup.checkout import check_checkout
from passblame.setup.diagnosis import Level, Note, fail, skip
from passblame.setup.machine import check_machine
from passblame.templating.engine import template

COLOURS = {Level.OK: "green", Level.WARN: "yellow", Level.FAIL: "red", Level.SKIP: None}


@click.command()
@click.argument("repository", required=False)
@click.option("--runner", is_flag=True, help="This machine is an Actions runner: check it as one.")
def doctor(repository: str | None, runner: bool) -> int:
    """Check the config, the workflow, this machine and the bot's permissions.

    GitHub is asked about REPOSITORY (owner/name; by default this checkout's) when the bot's
    credentials are set. Nothing is changed. Exits 1 if a check fails.
    """
    found = ask_git(Path.cwd(), "rev-parse", "--show-toplevel")
    top, own = Path(found) if found else None, origin.installed_pin()
    home = origin.home_of(top) if top else None
    sections: dict[str, Iterable[Note]] = {
        "This checkout": check_checkout(top, own) if top else [skip("no_checkout")],
        "This machine": _machine(top, runner),
        "The bot": _bot(repository or (home.name if home else None), own, bool(repository)),
    }
    counts: Counter[Level] = Counter()
    for title, notes in sections.items():
        click.secho(title, bold=True)
        for note in notes:
            counts[note.level] += 1
            first, *fix = note.lines
            click.echo(f"  {click.style(note.level.ljust(4), fg=COLOURS[note.level])}  {first}")
            click.echo("".join(f"        {line}\n" for line in fix), nl=False)
    summary = template("setup/doctor.txt.j2").module.summary  # type: ignore[attr-defined]
    click.echo(f"\n{summary(counts[Level.FAIL], counts[Level.WARN], counts[Level.SKIP])}")
    return 1 if counts[Level.FAIL] else 0


def _config(top: Path | None) -> Config:
    try:
        return parse_config((top / CONFIG_PATH).read_bytes()) if top else Config()
    except (OSError, ConfigError):
        return Config()  # the checkout's own check says why


def _machine(top: Path | None, runner: bool) -> Iterable[Note]:
    config = _config(top)
    if config.engine is EngineName.ACTIONS and not runner:
        return [skip("not_a_runner")]
    try:
        confinement = load_settings().sandbox
    except SettingsError:
        confinement = Confinement.AUTO  # the bot's own check says why
    return check_machine(top, config, EngineName.ACTIONS if runner else config.engine, confinement)


def _bot(repository: str | None, own: origin.Pin, asked: bool) -> Iterator[Note]:
    try:
        settings = load_settings()
    except SettingsError as error:
        yield fail("setting_wrong", error)
        return
    if not settings.github_token and not settings.app_id:
        yield (fail if asked else skip)("no_credentials")
        return
    from passblame.setup.bot import check_bot  # a runner need not load PyGithub

    yield from check_bot(settings, repository, own)
