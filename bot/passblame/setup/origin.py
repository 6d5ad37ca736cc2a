"""Where things come from: this copy of passblame, and a checkout."""

import json
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from passblame.environments.git import ask_git

_SCP_FORM = re.compile(r"([^/:]+):(?!//)/?(.+)")


@dataclass(frozen=True)
class Pin:
    """The passblame that a workflow installs. What is not known is None."""

    url: str | None = None
    commit: str | None = None

    @property
    def needs_key(self) -> bool:
        return (self.url or "").startswith("ssh://")


def installed_pin() -> Pin:
    """Installers record the git URL or the folder that they installed from (PEP 610)."""
    try:
        record = json.loads(metadata.distribution("passblame").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return Pin()
    if "vcs_info" in record:
        return Pin(_keyless(git_url(record["url"])), record["vcs_info"].get("commit_id"))
    folder = Path(unquote(urlsplit(record.get("url", "")).path))
    if "dir_info" not in record or not (folder / ".git").exists():
        return Pin()
    return Pin(_keyless(remote_of(folder)), ask_git(folder, "rev-parse", "HEAD"))


def _keyless(url: str | None) -> str | None:
    """The same repository over HTTPS, since a runner has none of this user's SSH keys."""
    parts = urlsplit(url or "")
    if parts.scheme != "ssh":
        return url
    host = {"ssh.github.com": "github.com"}.get(parts.hostname or "", parts.hostname or "")
    # A name with no dot, or such as `github.com-work`, is an alias in this user's SSH config.
    return f"https://{host}{parts.path}" if re.fullmatch(r".+\.[a-z0-9]+", host) else None


def remote_of(folder: Path) -> str | None:
    url = ask_git(folder, "config", "remote.origin.url")
    return git_url(url) if url else None


def git_url(text: str) -> str:
    """Any of git's ways to name a repository as a URL that pip takes, less its credentials."""
    text = text.strip().removeprefix("git+")
    if match := _SCP_FORM.fullmatch(text):
        return f"ssh://{match[1]}/{match[2]}"
    if "://" not in text:
        return Path(text).expanduser().resolve().as_uri()
    return re.sub(r"^(https?://)[^/]*@", r"\1", text)


@dataclass(frozen=True)
class Home:
    """A checkout's place on GitHub."""

    site: str  # such as `https://github.com`
    name: str  # `owner/name`


def home_of(folder: Path) -> Home | None:
    parts = urlsplit(remote_of(folder) or "")
    name = parts.path.strip("/").removesuffix(".git")
    if not parts.hostname or name.count("/") != 1:
        return None
    on_the_web = parts.scheme in ("http", "https")
    site = f"{parts.scheme}://{parts.netloc}" if on_the_web else f"https://{parts.hostname}"
    return Home(site, name)
