"""The way in: `GitHub(url, auth).repo("owner/name")`. It blocks, and threads may share it."""

import re
from urllib.parse import urlsplit

from github.AuthenticatedUser import AuthenticatedUser
from github.GithubApp import GithubApp
from github.Installation import Installation as RemoteInstallation
from github.PaginatedList import PaginatedList
from github.Repository import Repository

from passblame.github import parse
from passblame.github.auth import (
    AppAuth,
    AppIdentity,
    InstallationIdentity,
    TokenAuth,
    TokenIdentity,
)
from passblame.github.errors import NotFound, Refused, Transient
from passblame.github.model import Installation
from passblame.github.repo import Repo
from passblame.github.transport import Api, Transport

PUBLIC_API = "https://api.github.com"
REPOSITORY_NAME = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)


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
        self._user = AuthenticatedUser(self._api, url="/user")
        self._app = GithubApp(self._api, url="/app")
        self._installed: dict[str, int] = {}
        self._identities: dict[tuple[int, str], InstallationIdentity] = {}

    def repo(self, name: str) -> Repo:
        """Sends nothing. An App finds the repository's installation when it first needs to."""
        if not REPOSITORY_NAME.fullmatch(name):
            raise Refused(f"{name!r} is not a repository name, such as owner/name")
        api = Api(self._transport, lambda: self._identity(name))
        return Repo(
            name,
            Repository(api, url=f"/repos/{name}"),
            login=self.login,
            app_id=lambda: self.app().id,
            git_token=lambda: self._identity(name, fetch_only=True).token(),
        )

    def login(self) -> str:
        """The author of the bot's comments."""
        return f"{self.app().slug}[bot]" if self.is_app else self._user.login

    def app(self) -> GithubApp:
        return self._app.complete()

    def installation(self, repository: str) -> Installation:
        try:
            _, data = self._api.requestJsonAndCheck("GET", f"/repos/{repository}/installation")
            return parse.installation(data)
        except NotFound as error:
            raise NotFound(f"the App is not installed on {repository}", error.status) from error

    def installations(self) -> list[Installation]:
        """The App's installations; none for a token."""
        listed = PaginatedList(RemoteInstallation, self._api, "/app/installations")
        return parse.each(parse.installation, listed) if self.is_app else []

    def repositories(self, installation: int) -> list[str]:
        api = Api(self._transport, lambda: self._as_installation(installation))
        path = "/installation/repositories"
        listed = PaginatedList(Repository, api, path, list_item="repositories")
        names = [each.full_name for each in listed]
        others = {name: id for name, id in [*self._installed.items()] if id != installation}
        self._installed = others | {name.lower(): installation for name in names}
        return names

    def forget_installations(self) -> None:
        """Call it when an installation changes: tokens keep the access that they were made with."""
        self._installed, self._identities = {}, {}

    def _identity(
        self, repository: str, fetch_only: bool = False
    ) -> TokenIdentity | InstallationIdentity:
        if isinstance(self._who, TokenIdentity):
            return self._who
        if (installation := self._installed.get(repository.lower())) is None:
            installation = self._installed[repository.lower()] = self.installation(repository).id
        return self._as_installation(installation, repository if fetch_only else "")

    def _as_installation(self, installation: int, only_fetch: str = "") -> InstallationIdentity:
        fresh = InstallationIdentity(installation, lambda: self._token(installation, only_fetch))
        return self._identities.setdefault((installation, only_fetch), fresh)

    def _token(self, installation: int, only_fetch: str) -> parse.Json:
        """PyGithub cannot narrow a token to one repository."""
        path = f"/app/installations/{installation}/access_tokens"
        name = only_fetch.partition("/")[2]
        narrowed = {"repositories": [name], "permissions": {"contents": "read"}} if name else {}
        try:
            return dict(self._api.requestJsonAndCheck("POST", path, input=narrowed)[1])
        except NotFound as error:  # the App was removed, and may have been installed again
            self.forget_installations()
            raise Transient(str(error)) from error
