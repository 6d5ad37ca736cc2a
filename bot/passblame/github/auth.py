"""Credentials, and the identities that they give."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from github import Auth

from passblame.github.errors import Refused
from passblame.github.parse import Json

# A token outlives the longest request or fetch that starts with it.
TOKEN_MARGIN_SECONDS = 600
APP_TOKEN_REUSE_SECONDS = 60


@dataclass(frozen=True)
class TokenAuth:
    token: str = field(repr=False)


@dataclass(frozen=True)
class AppAuth:
    app_id: str
    private_key: str = field(repr=False)  # the PEM text


class TokenIdentity:
    name = "token"

    def __init__(self, auth: TokenAuth) -> None:
        self._token = auth.token.strip()
        # An HTTP library would quote a header that it rejects, and so put the token in a log.
        if not self._token or not self._token.isascii() or not self._token.isprintable():
            raise Refused("the GitHub token is empty or holds characters that no token has")

    def token(self) -> str:
        return self._token

    def authorization(self) -> str:
        return f"token {self._token}"

    def renew(self) -> bool:
        return False


class AppIdentity:
    name = "app"

    def __init__(self, auth: AppAuth) -> None:
        self._auth = auth
        self._signed = (0.0, "")
        try:
            self.authorization()
        except Exception as error:  # PyJWT and cryptography raise many kinds for a bad key
            raise Refused("the App's private key is not an RSA key in PEM form") from error

    def authorization(self) -> str:
        # Loading the key costs tens of milliseconds, so a signature is used for a while.
        if time.time() > self._signed[0] + APP_TOKEN_REUSE_SECONDS:
            key = self._auth.private_key.lstrip("\ufeff")
            self._signed = (time.time(), Auth.AppAuth(str(self._auth.app_id), key).token)
        return f"Bearer {self._signed[1]}"

    def renew(self) -> bool:
        return False


class InstallationIdentity:
    """Threads share one token, which is replaced shortly before it expires."""

    def __init__(self, installation: int, new_token: Callable[[], Json]) -> None:
        self.name, self._new_token = f"installation {installation}", new_token
        self._lock = threading.Lock()
        self._token, self._expires = "", 0.0

    def token(self) -> str:
        with self._lock:
            if time.time() > self._expires - TOKEN_MARGIN_SECONDS:
                made = self._new_token()
                self._token = made["token"]
                self._expires = datetime.fromisoformat(made["expires_at"]).timestamp()
            return self._token

    def authorization(self) -> str:
        return f"token {self.token()}"

    def renew(self) -> bool:
        self._expires = 0.0
        return True
