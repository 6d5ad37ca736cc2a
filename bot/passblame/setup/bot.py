"""Checks of the bot's settings, and of what GitHub lets it do. They only read."""

from collections.abc import Iterator

from passblame.config import CONFIG_PATH, Config, EngineName
from passblame.engines.actions import ActionsEngine
from passblame.github.auth import AppAuth, TokenAuth
from passblame.github.client import GitHub
from passblame.github.errors import GitHubError, NotFound, Refused
from passblame.settings import Settings
from passblame.setup import app
from passblame.setup.checkout import read_config
from passblame.setup.diagnosis import Note, fail, ok, skip, warn
from passblame.setup.origin import Pin
from passblame.setup.workflows import FOLDER, check_workflow


def check_bot(settings: Settings, repository: str | None, own: Pin) -> Iterator[Note]:
    for problem in settings.serving_problems():
        yield fail("setting_missing", problem)
    auth = AppAuth(settings.app_id, settings.app_key or "") if settings.app_id else None
    try:
        github = GitHub(settings.github_url, auth or TokenAuth(settings.github_token or ""))
        yield ok("signed_in", github.login(), github.url)
    except Refused as error:
        yield fail("bad_credentials", error, bool(auth))
        return
    except GitHubError as error:
        yield fail("no_github", error)
        return
    if repository is None:
        yield skip("no_repository")
        return
    if not settings.allows(repository):
        yield fail("not_allowed", repository)
    try:
        yield from _check_repository(github, repository, own)
    except (NotFound, Refused) as error:
        yield fail("no_access", error, github.is_app)
    except GitHubError as error:
        yield fail("no_github", error)


def _check_repository(github: GitHub, name: str, own: Pin) -> Iterator[Note]:
    repo = github.repo(name)
    branch = repo.info().default_branch
    config = None
    if (data := repo.file(CONFIG_PATH)) is None:
        yield fail("not_pushed", CONFIG_PATH, name, branch)
    else:
        config = yield from read_config(f"{CONFIG_PATH} on {branch}", data)
    engine = (config or Config()).engine
    if github.is_app:
        yield from _check_app(github, name, engine)
    elif repo.permission(github.login()).can_write:
        yield warn("token", name)
    else:
        yield fail("token_cannot_write", github.login(), name)
    if config and engine is EngineName.ACTIONS:
        yield from _check_job_workflow(github, name, config, own)


def _check_app(github: GitHub, name: str, engine: EngineName) -> Iterator[Note]:
    installation, needed = github.installation(name), app.permissions(engine)
    granted, problems = installation.permissions, []
    for permission, access in needed.items():
        if granted.get(permission) not in (access, "write"):
            note = warn if permission in app.ONLY_FOR_MERGE_QUEUES else fail
            problems.append(note("permission_missing", permission, access))
    for event in app.events(engine):
        if event not in github.app().events:
            note = warn if event in app.ONLY_FOR_MERGE_QUEUES else fail
            problems.append(note("event_missing", event))
    most = app.permissions(EngineName.ACTIONS)  # another repository may use that engine
    spare = [key for key, access in granted.items() if access not in (most.get(key), "read")]
    if spare:
        problems.append(warn("permissions_spare", spare))
    yield from problems or [ok("permissions", name)]


def _check_job_workflow(github: GitHub, name: str, config: Config, own: Pin) -> Iterator[Note]:
    workflow = config.workflow
    if problem := ActionsEngine(github, workflow).placement_problem(name):
        yield fail("workflow_misplaced", problem)
        return
    home, path = github.repo(workflow.repository or name), f"{FOLDER}/{workflow.file}"
    about = home.info()
    # GitHub wants the file on the default branch even when it runs that of another.
    for ref in dict.fromkeys([about.default_branch, workflow.ref or about.default_branch]):
        if (data := home.file(path, ref)) is None:
            yield fail("not_pushed", path, home.name, ref)
            return
    yield from check_workflow(f"{path} in {home.name}", data or b"", own)
    if (state := home.actions.workflow_state(workflow.file)) != "active":
        yield fail("workflow_disabled", path, state)
    if not about.private:
        yield warn("public_runners", home.name)
