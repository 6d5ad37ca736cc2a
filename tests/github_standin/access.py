"""Who is calling and what they may do, with the routes of the App itself."""

import base64
import time
from dataclasses import dataclass, field
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.github_standin import shapes
from tests.github_standin.routing import Failure, need, route


@dataclass
class Caller:
    kind: str  # `token`, `app`, `installation` or `workflow`
    login: str
    permissions: dict | None = None  # None is everything
    repositories: list | None = None
    expires_at: float = float("inf")
    owner: str = field(default="", repr=False)

    def sees(self, repo):
        return self.repositories is None or repo.name in self.repositories

    def may(self, permission, write):
        enough = ("write",) if write else ("read", "write")
        return self.permissions is None or self.permissions.get(permission) in enough


@cache
def app_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_key_pem():
    form = serialization.PrivateFormat.TraditionalOpenSSL
    pem = app_key().private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    return pem.decode()


def identify(hub, authorization):
    scheme, _, token = (authorization or "").partition(" ")
    if scheme.lower() == "basic":
        token = base64.b64decode(token).decode().partition(":")[2]
    if (caller := hub.tokens.get(token)) and time.time() < caller.expires_at:
        return caller
    if token.count(".") != 2 or scheme != "Bearer":
        raise Failure(401, "Bad credentials")
    try:
        claims = jwt.decode(
            token, app_key().public_key(), ["RS256"], options={"require": ["iat", "exp", "iss"]}
        )
    except jwt.PyJWTError as error:
        raise Failure(401, "A JSON web token could not be decoded") from error
    if str(claims["iss"]) != str(hub.app_id) or claims["exp"] > time.time() + 600:
        raise Failure(401, "The token's issuer or expiry is not valid")
    return Caller("app", f"{hub.app_slug}[bot]")


def authorize(call, route):
    caller, write = call.caller, route.verb != "GET"
    if (route.permission == "app") != (caller.kind == "app"):
        raise Failure(401, "Bad credentials")
    if route.permission in ("app", "any"):
        return
    if not caller.sees(call.repo) and call.repo.private:
        raise Failure(404, "Not Found")
    open_to_all = not write and not call.repo.private
    if not open_to_all and not (caller.sees(call.repo) and caller.may(route.permission, write)):
        raise Failure(403, "Resource not accessible by integration")


@route("GET", "/user", "any", "PublicUser", in_repo=False)
def get_user(call):
    if call.caller.kind != "token":
        raise Failure(403, "Resource not accessible by integration")
    return shapes.profile(call.hub, call.caller.login)


@route("GET", "/app", "app", "Integration", in_repo=False)
def get_app(call):
    return shapes.app(call.hub)


@route("GET", "/app/installations", "app", "Installation", in_repo=False)
def list_installations(call):
    return [shapes.installation(call.hub, owner) for owner in call.page([*call.hub.installations])]


@route("GET", "/installation", "app", "Installation")
def get_installation(call):
    if not call.repo.installed:
        raise Failure(404, "Not Found")
    return shapes.installation(call.hub, call.repo.owner)


def _installed(hub, owner):
    return [repo for repo in hub.repos.values() if repo.installed and repo.owner == owner]


@route(
    "POST", "/app/installations/{id}/access_tokens", "app", "InstallationToken", 201, in_repo=False
)
def create_token(call, id):
    hub = call.hub
    owner = call.find({number: owner for owner, number in hub.installations.items()}, id)
    permissions = call.body.get("permissions", hub.app_permissions)
    need(permissions.keys() <= hub.app_permissions.keys(), "The permissions are not granted")
    names = [f"{owner}/{name}" for name in call.body.get("repositories", [])]
    caller = InstallationCaller("installation", call.caller.login, permissions, names or None)
    caller.owner, caller.expires_at = owner, time.time() + hub.token_seconds
    return {"token": hub.issue_token(caller), "expires_at": shapes.stamp(caller.expires_at)}


class InstallationCaller(Caller):
    def sees(self, repo):
        return repo.installed and repo.owner == self.owner and super().sees(repo)


@route("GET", "/installation/repositories", "any", "Repository", key="repositories", in_repo=False)
def list_repositories(call):
    if call.caller.kind != "installation":
        raise Failure(403, "You must authenticate with an installation access token")
    return [shapes.repository(repo) for repo in call.page(_installed(call.hub, call.caller.owner))]
