"""The operator's settings, read from `PASSBLAME_*` variables.

`docs/guides/deployment.md` lists them.
"""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

PREFIX = "PASSBLAME_"
DEFAULT_GITHUB_URL = "https://api.github.com"
_REPOSITORY_PATTERN = re.compile(r"[\w.*-]+/[\w.*-]+", re.ASCII)


class SettingsError(Exception):
    """A variable is missing or wrong. The message names it."""


class Confinement(StrEnum):
    """What a local job must run in."""

    AUTO = "auto"  # bubblewrap, or else Landlock
    BUBBLEWRAP = "bubblewrap"
    NONE = "none"  # within reach of the bot's secrets


@dataclass(frozen=True)
class Settings:
    github_url: str = DEFAULT_GITHUB_URL
    github_token: str | None = field(default=None, repr=False)
    app_id: str | None = None
    app_key: str | None = field(default=None, repr=False)  # PEM text
    webhook_secret: str | None = field(default=None, repr=False)
    database_url: str = field(default="", repr=False)  # may hold a password
    data_dir: Path = Path("passblame-data")
    repositories: tuple[str, ...] = ()  # lower-case `owner/name`; `*` stands for any text
    public_url: str | None = None
    workers: int = 4
    local_jobs: int = 1
    sandbox: Confinement = Confinement.AUTO
    poll_seconds: float = 60.0
    pickup_minutes: float = 60.0
    resync_seconds: float = 300.0
    retention_days: float = 90.0
    secret_files: tuple[Path, ...] = ()  # where `*_FILE` variables point; jobs must not see them

    def allows(self, repository: str) -> bool:
        """With no list, a token serves whichever repository knows the webhook's secret."""
        name = repository.lower()
        return not self.repositories or any(fnmatchcase(name, p) for p in self.repositories)

    def serving_problems(self) -> list[str]:
        """What `passblame serve` still lacks; empty when it can start."""
        problems = []
        if not self.webhook_secret:
            problems.append(f"Set {PREFIX}WEBHOOK_SECRET to the secret of the webhook.")
        if not self.github_token and not self.app_id:
            problems.append(
                f"Set {PREFIX}GITHUB_APP_ID and {PREFIX}GITHUB_APP_KEY_FILE, "
                f"or {PREFIX}GITHUB_TOKEN."
            )
        if self.app_id and not self.repositories:
            problems.append(
                f"Set {PREFIX}REPOSITORIES, such as `my-org/kernels` or `my-org/*`: "
                "anyone can install a public App, and passblame runs their code."
            )
        return problems


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    """Raises `SettingsError` for a wrong value. Missing ones are left to `serving_problems`."""
    read = _Variables(environ)
    token, app_id = read.secret("GITHUB_TOKEN"), read.text("GITHUB_APP_ID")
    app_key = read.secret("GITHUB_APP_KEY")
    if bool(app_id) != bool(app_key):
        raise SettingsError(
            f"An App needs both {PREFIX}GITHUB_APP_ID and {PREFIX}GITHUB_APP_KEY_FILE."
        )
    if token and app_id:
        raise SettingsError(f"Set {PREFIX}GITHUB_TOKEN or {PREFIX}GITHUB_APP_ID, not both.")
    if app_key and "PRIVATE KEY-----" not in app_key:
        raise SettingsError(
            f"The App's key is not PEM text. To give its path, use {PREFIX}GITHUB_APP_KEY_FILE."
        )
    data_dir = Path(read.text("DATA_DIR") or Settings.data_dir).expanduser().resolve()
    return Settings(
        github_url=read.url("GITHUB_URL") or DEFAULT_GITHUB_URL,
        github_token=token,
        app_id=app_id,
        # Many secret stores hold one line, with `\n` written out.
        app_key=app_key and app_key.replace("\\n", "\n"),
        webhook_secret=read.secret("WEBHOOK_SECRET"),
        database_url=read.secret("DATABASE_URL") or f"sqlite:///{data_dir / 'passblame.db'}",
        data_dir=data_dir,
        repositories=_repositories(read.text("REPOSITORIES") or ""),
        public_url=read.url("PUBLIC_URL"),
        workers=read.count("WORKERS", Settings.workers, least=1),
        local_jobs=read.count("LOCAL_JOBS", Settings.local_jobs, least=0),
        sandbox=confinement(read.text("SANDBOX") or Settings.sandbox),
        poll_seconds=read.number("POLL_SECONDS", Settings.poll_seconds),
        pickup_minutes=read.number("PICKUP_MINUTES", Settings.pickup_minutes),
        resync_seconds=read.number("RESYNC_SECONDS", Settings.resync_seconds),
        retention_days=read.number("RETENTION_DAYS", Settings.retention_days),
        secret_files=tuple(read.files),
    )


def confinement(text: str) -> Confinement:
    try:
        return Confinement(text.lower())
    except ValueError:
        choices = ", ".join(Confinement)
        raise SettingsError(f"{PREFIX}SANDBOX is {text!r}, not one of {choices}.") from None


def _repositories(text: str) -> tuple[str, ...]:
    patterns = tuple(p for p in re.split(r"[\s,;]+", text.lower()) if p)
    for pattern in patterns:
        if not _REPOSITORY_PATTERN.fullmatch(pattern):
            raise SettingsError(
                f"{PREFIX}REPOSITORIES holds {pattern!r}. Write `owner/name`, `owner/*` or `*/*`."
            )
    return patterns


class _Variables:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.files: list[Path] = []

    def text(self, name: str) -> str | None:
        return self._environ.get(PREFIX + name, "").strip() or None

    def secret(self, name: str) -> str | None:
        """The variable, or the content of the file that `NAME_FILE` names."""
        value, file = self.text(name), self.text(f"{name}_FILE")
        if file is None:
            return value
        if value is not None:
            raise SettingsError(f"Set {PREFIX}{name} or {PREFIX}{name}_FILE, not both.")
        path = Path(file).expanduser().resolve()
        self.files.append(path)
        try:
            return path.read_text(encoding="utf-8-sig").strip() or None
        except (OSError, UnicodeError) as error:
            raise SettingsError(f"{PREFIX}{name}_FILE cannot be read: {error}") from None

    def url(self, name: str) -> str | None:
        if (value := self.text(name)) is None:
            return None
        try:
            parts = urlsplit(value)
            if parts.scheme in ("http", "https") and parts.hostname:
                return value.rstrip("/")
        except ValueError:
            pass
        raise SettingsError(f"{PREFIX}{name} is {value!r}, not an http:// or https:// address.")

    def number(self, name: str, default: float) -> float:
        if (value := self.text(name)) is None:
            return default
        try:
            if 0 < (number := float(value)) < math.inf:
                return number
        except ValueError:
            pass
        raise SettingsError(f"{PREFIX}{name} is {value!r}, not a number above 0.")

    def count(self, name: str, default: int, least: int) -> int:
        value = self.text(name) or str(default)
        if re.fullmatch("[0-9]{1,3}", value) and int(value) >= least:
            return int(value)
        raise SettingsError(f"{PREFIX}{name} is {value!r}, not a whole number from {least} to 999.")
