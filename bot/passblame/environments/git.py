"""Put one commit into a folder of its own. The source is only ever read."""

import base64
import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from passblame.environments import SetupError
from passblame.environments.index import without_passwords
from passblame.environments.process import Shell
from passblame.environments.variables import without_relative_folders

MAX_SUBMODULE_DEPTH = 5
# Set when a git hook started us. They would point every command at the user's own repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
_SSH = re.compile(r"(?:ssh://)?[\w.-]+@([\w.-]+)[:/](.+)")


def _variables() -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    return without_relative_folders(own) | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}


def ask_git(folder: Path, *arguments: str) -> str | None:
    """The output of a command that changes nothing, or None if it fails."""
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            env=_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        return None
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None


@dataclass(frozen=True)
class Remote:
    location: str  # an absolute path or a URL
    token: str | None = None
    # Whether to fetch without this user's credentials, since tested code chose the location.
    anonymous: bool = False


def check_out(
    remote: Remote, commit: str, folder: Path, *, trusted: bool, deadline: float | None = None
) -> None:
    """Check `commit` out with its submodules. No credential is left in `folder`."""
    _Checkout(trusted, deadline).make(remote, commit, folder, depth=0)


def copy_working_folder(root: Path, folder: Path) -> None:
    """Copy what git tracks or would track, so that a build leaves the user's folder alone."""
    listing = ask_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listing is None:
        shutil.copytree(root, folder, symlinks=True, dirs_exist_ok=True, ignore=_venvs)
        return
    for name in dict.fromkeys(filter(None, listing.split("\0"))):
        source, target = root / name, folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or source.is_file():
            shutil.copy2(source, target, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_working_folder(source, target)


def versions(folder: Path) -> dict[str, str | None] | None:
    """Git's id for each file, or None for one that is new or edited.

    Git runs what a folder's settings name, so ask before tested code could write to it.
    """
    staged = ask_git(folder, "ls-files", "-z", "--stage")
    edited = ask_git(folder, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
    if staged is None or edited is None:
        return None
    entries = (entry.partition("\t") for entry in staged.split("\0") if entry)
    return {path: id for id, _, path in entries} | dict.fromkeys(filter(None, edited.split("\0")))


def _venvs(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if os.path.exists(f"{folder}/{name}/pyvenv.cfg")]


@dataclass(frozen=True)
class _Checkout:
    trusted: bool
    deadline: float | None

    def make(self, remote: Remote, commit: str, folder: Path, depth: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        hashes = ["--object-format=sha256"] if len(commit) == 64 else []
        self._git(remote, folder, "init", "-q", "--template=", *hashes)
        self._fetch(remote, commit, folder)
        (folder / ".git" / "FETCH_HEAD").unlink(missing_ok=True)
        origin = without_passwords(remote.location)
        if origin.startswith("/"):
            upstream = ask_git(Path(origin), "config", "--get", "remote.origin.url")
            origin = without_passwords(upstream or origin)
        self._git(remote, folder, "config", "--", "remote.origin.url", origin)
        self._git(remote, folder, "checkout", "-q", "--detach", commit)
        for path, pinned, url in _submodules(folder):
            if depth >= MAX_SUBMODULE_DEPTH:
                raise SetupError(f"submodules are nested more than {MAX_SUBMODULE_DEPTH} deep")
            try:
                self._submodule(remote, origin, folder, path, pinned, url, depth + 1)
            except SetupError as error:
                raise SetupError(f"submodule {path[:200]}: {error}", error.log) from None

    def _fetch(self, remote: Remote, commit: str, folder: Path) -> None:
        fetch = ("fetch", "-q", "--no-tags", "--no-recurse-submodules")
        shown = without_passwords(remote.location)[:200]
        try:
            self._git(remote, folder, *fetch, "--depth=1", "--", remote.location, commit)
            return
        except SetupError:
            pass  # some servers give out a commit only as part of a ref, such as a pull request's
        try:
            self._git(remote, folder, *fetch, "--", remote.location, "+refs/*:refs/source/*")
        except SetupError as error:
            raise SetupError(f"could not fetch from {shown}: {error}", error.log) from None
        if ask_git(folder, "cat-file", "-t", commit) != "commit":
            raise SetupError(f"{shown} has no commit {commit}")

    def _submodule(
        self, parent: Remote, origin: str, top: Path, path: str, commit: str, url: str, depth: int
    ) -> None:
        folder = top / path
        if folder.resolve() != top.resolve() / path:
            raise SetupError("its folder is a link")
        at_hand = Path(parent.location, path)
        if (
            at_hand.is_absolute()
            and (at_hand / ".git").exists()
            and at_hand.resolve().is_relative_to(Path(parent.location).resolve())
            and ask_git(at_hand, "cat-file", "-t", commit) == "commit"
        ):
            self.make(replace(parent, location=str(at_hand)), commit, folder, depth)
            return
        url = _absolute(url, origin)
        if not self.trusted:
            url = _SSH.sub(r"https://\1/\2", url) if _SSH.fullmatch(url) else url
            # Tested code wrote this URL. It must not reach this machine's other repositories.
            server = re.match(r"http://[^/]+/", origin)
            if not url.startswith(("https://", server[0] if server else "https://")):
                raise SetupError(f"{without_passwords(url)[:200]} is not an https URL")
        self.make(Remote(url, anonymous=not self.trusted), commit, folder, depth)

    def _git(self, remote: Remote, folder: Path, *arguments: str) -> None:
        variables = _variables()
        settings = {"core.hooksPath": os.devnull, "gc.auto": "0", "maintenance.auto": "false"}
        if remote.token:
            secret = base64.b64encode(f"x-access-token:{remote.token}".encode()).decode()
            settings[f"http.{remote.location}.extraHeader"] = f"Authorization: Basic {secret}"
        if remote.anonymous:
            variables = {k: v for k, v in variables.items() if not k.startswith("GIT_CONFIG")}
            variables |= {"HOME": os.devnull, "XDG_CONFIG_HOME": os.devnull, "GIT_ASKPASS": "true"}
            settings["credential.helper"] = ""
        if not self.trusted:
            variables["GIT_LFS_SKIP_SMUDGE"] = "1"
        # Through variables, since any user of the machine can read a command line.
        first = int(variables.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(settings.items(), first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(first + len(settings))
        done = Shell(variables).run(["git", *arguments], folder, deadline=self.deadline)
        if done.code != 0:
            log = without_passwords(done.tail)
            said = re.search(r"^(?:fatal|error): (.*)", log, re.M)
            raise SetupError(said[1][:300] if said else f"git {arguments[0]} {done.how}", log)


def _submodules(folder: Path) -> Iterator[tuple[str, str, str]]:
    """The path, commit and URL of each."""
    if not (folder / ".gitmodules").is_file():
        return
    listing = ask_git(folder, "config", "-z", "--blob", "HEAD:.gitmodules", "--list") or ""
    settings = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
    names = {path: key[: -len(".path")] for key, path in settings.items() if key.endswith(".path")}
    for entry in (ask_git(folder, "ls-files", "-z", "--stage") or "").split("\0"):
        facts, _, path = entry.partition("\t")
        name = names.get(path)
        if facts.startswith("160000 ") and name and settings.get(f"{name}.update") != "none":
            yield path, facts.split()[1], settings.get(f"{name}.url", "")


def _absolute(url: str, origin: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    server = re.match(r"(\w+://[^/]*|[^/:]*:)?", origin)
    assert server
    return server[0] + posixpath.normpath(f"{origin[server.end() :]}/{url}")
