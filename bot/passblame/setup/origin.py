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


def installed_pin() -> Pin:
    """Installers record the git URL or the folder that they installed from (PEP 610)."""
    try:
        record = json.loads(metadata.distribution("passblame").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return Pin()
    if "vcs_info" in record:
        return Pin(git_url(record["url"]), record["vcs_info"].get("commit_id"))
    folder = Path(unquote(urlsplit(record.get("url", "")).path))
    if "dir_info" not in record or not (folder / ".git").exists():
        return Pin()
    return Pin(remote_of(folder), ask_git(folder, "rev-parse", "HEAD"))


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
