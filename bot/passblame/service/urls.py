"""Where pages and artifacts are, and who may open them: anyone if it is public, else a key."""

import hmac
import time
from enum import Enum, auto

from passblame.settings import Settings
from passblame.store.model import Repository

ROOT = "/pages/"
ARTIFACT_ROUTE = "/artifacts/{job}/{signature}/{name}"
DAY = 86_400
KEY_DAYS = 30
# A repository that GitHub no longer tells us about may have turned private.
PUBLIC_HOURS = 24


class Access(Enum):
    PUBLIC = auto()
    KEYED = auto()
    EXPIRED = auto()
    NONE = auto()


def repository_url(settings: Settings, repository: Repository) -> str | None:
    """This and the next two are None when the bot has no public address."""
    return _url(settings, repository, f"repositories/{repository.id}")


def run_url(settings: Settings, repository: Repository, run_id: int) -> str | None:
    return _url(settings, repository, f"runs/{run_id}")


def schedule_url(settings: Settings, repository: Repository, subject_id: int) -> str | None:
    return _url(settings, repository, f"schedules/{subject_id}")


def artifact_path(settings: Settings, job: str, name: str) -> str:
    """Signed, so that whoever can read the comment can fetch that file alone."""
    return ARTIFACT_ROUTE.format(job=job, signature=signature(settings, job, name), name=name)


def signature(settings: Settings, job: str, name: str) -> str:
    # A key of its own, so that no link can ever pass for a webhook's signature.
    key = hmac.digest((settings.webhook_secret or "").encode(), b"passblame links", "sha256")
    return hmac.digest(key, f"{job}/{name}".encode(errors="replace"), "sha256").hex()[:32]


def access(settings: Settings, repository: Repository, key: str) -> Access:
    if not settings.allows(repository.name):
        return Access.NONE
    if _is_public(settings, repository):
        return Access.PUBLIC
    expires = key.partition(".")[0]
    expected = _key(settings, repository, expires)
    if not hmac.compare_digest(expected.encode(errors="replace"), key.encode(errors="replace")):
        return Access.NONE
    return Access.KEYED if time.time() < int(expires) else Access.EXPIRED


def _is_public(settings: Settings, repository: Repository) -> bool:
    # On Enterprise Server, public means "to everyone who can reach or sign in to the server".
    if repository.public_at is None or settings.github_url.endswith("/api/v3"):
        return False
    return time.time() - repository.public_at < PUBLIC_HOURS * 3600


def _url(settings: Settings, repository: Repository, path: str) -> str | None:
    if not settings.public_url:
        return None
    url = f"{settings.public_url}{ROOT}{path}"
    if _is_public(settings, repository):
        return url
    # The same all day, so that a post which holds it is not edited at every turn.
    expires = (int(time.time()) // DAY + 1 + KEY_DAYS) * DAY
    return f"{url}?key={_key(settings, repository, str(expires))}"


def _key(settings: Settings, repository: Repository, expires: str) -> str:
    # A secret of its own, so that no key can pass for a webhook's signature or a download's.
    secret = hmac.digest((settings.webhook_secret or "").encode(), b"passblame pages", "sha256")
    # A new database counts ids out again, and a name can pass to another repository.
    scope = f"{repository.id} {repository.name} {expires}".encode(errors="replace")
    return f"{expires}.{hmac.digest(secret, scope, 'sha256').hex()[:32]}"
