"""The way in: `GitHub(url, auth).repo("owner/name")`. It blocks, and threads may share it."""

import re
import time
from urllib.parse import urlsplit

from passblame.github import parse
from passblame.github.auth import (
    AppAuth,
    AppIdentity,
    InstallationIdentity,
    TokenAuth,
    TokenIdentity,
)
from passblame.github.errors import NotFound, Refused
from passblame.github.model import App, Installation
from passblame.github.repo import Repo
from passblame.github.transport import Api, Transport

PUBLIC_API = "https://api.github.com"
REPOSITORY_NAME = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)
# An App can be removed and installed again, and the webhook that says so can be lost.
INSTALLATION_SECONDS = 300


def api_url(url: str) -> str:
    """The REST API's base, given that or the address of GitHub's or Enterprise Server's pages."""
    url = url.strip().rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Refused(f"{url!r} is not a GitHub URL, such as https://HOST/api/v3")
    if parts.hostname in ("github.com", "www.github.com"):
        return PUBLIC_API
    if parts.scheme == "https" and not parts.path and not parts.hostname.startswith("api."):
        return f"{url}/api/v3"
    return url


class GitHub:
    def __init__(self, url: str, auth: TokenAuth | AppAuth) -> None:
        """Sends nothing. Raises `Refused` for a URL or credentials that cannot work."""
        self.url = api_url(url)
        self.is_app = isinstance(auth, AppAuth)
        self._transport = Transport(self.url)
        who = AppIdentity(auth) if isinstance(auth, AppAuth) else TokenIdentity(auth)
        self._who = who
        self._api = Api(self._transport, lambda: who)
        self._login = ""
        self._app: App | None = None
        self._installed: dict[str, tuple[int, float]] = {}
        self._identities: dict[tuple[int, str], InstallationIdentity] = {}

    def repo(self, name: str) -> Repo:
        """Sends nothing. An App finds the repository's installation when it first needs to."""
        if not REPOSITORY_NAME.fullmatch(name):
            raise Refused(f"{name!r} is not a repository name, such as owner/name")
        return Repo(
            name,
            Api(self._transport, lambda: self._identity(name), f"/repos/{name}"),
            login=self.login,
            app_id=lambda: self.app().id,
            git_token=lambda: self._identity(name, fetch_only=True).token(),
        )

    def login(self) -> str:
        """The author of the bot's comments."""
        if not self._login:
            if self.is_app:
                self._login = f"{self.app().slug}[bot]"
            else:
                self._login = self._api.get("/user").read(lambda user: user["login"])
        return self._login

    def app(self) -> App:
        self._app = self._app or self._api.get("/app").read(parse.app)
        return self._app

    def installation(self, repository: str) -> Installation:
        try:
            return self._api.get(f"/repos/{repository}/installation").read(parse.installation)
        except NotFound as error:
            raise NotFound(f"the App is not installed on {repository}", error.status) from error

    def installations(self) -> list[Installation]:
        """The App's installations; none for a token."""
        if not self.is_app:
            return []
        return list(self._api.pages("/app/installations", parse.installation))

    def repositories(self, installation: int) -> list[str]:
        api = Api(self._transport, lambda: self._as_installation(installation))
        path = "/installation/repositories"
        names = list(api.pages(path, lambda data: str(data["full_name"]), "repositories"))
        self._installed.update({name.lower(): (installation, time.time()) for name in names})
        return names

    def forget_installations(self) -> None:
        """Call it when an installation changes: tokens keep the access that they were made with."""
        self._installed, self._identities = {}, {}

    def _identity(
        self, repository: str, fetch_only: bool = False
    ) -> TokenIdentity | InstallationIdentity:
        if isinstance(self._who, TokenIdentity):
            return self._who
        installation, checked = self._installed.get(repository.lower(), (0, 0.0))
        if time.time() > checked + INSTALLATION_SECONDS:
            installation = self.installation(repository).id
            self._installed[repository.lower()] = (installation, time.time())
        return self._as_installation(installation, repository if fetch_only else "")

    def _as_installation(self, installation: int, only_fetch: str = "") -> InstallationIdentity:
        narrowed: dict[str, object] = {}
        if only_fetch:
            name = only_fetch.partition("/")[2]
            narrowed = {"repositories": [name], "permissions": {"contents": "read"}}
        fresh = InstallationIdentity(self._api, installation, narrowed)
        return self._identities.setdefault((installation, only_fetch), fresh)
