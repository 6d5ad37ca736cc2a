"""A package's releases, from the index that pip or uv is set up with on this machine."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from passblame.environments import SetupError
from passblame.environments.index import Index, read_index, without_passwords

DEFAULT_INDEX = "https://pypi.org/simple"
TIMEOUT_SECONDS = 20
MAX_PAGE_BYTES = 64 << 20

Files = list[tuple[str, str | None]]  # each name with its `Requires-Python`


def releases(package: str, python: str | None = None, index: Index | None = None) -> list[str]:
    """Oldest first, less yanked releases and pre-releases. Raises `SetupError`.

    With a `python` such as `3.10`, also less those that ask for another.
    """
    name, index = canonicalize_name(package), index or read_index(sys.prefix)
    wanted = python if python and re.fullmatch(r"\d+\.\d+(\.\d+)?", python) else None
    found = {
        version
        for place in _places(index, name)
        for file, pythons in _files(place, index)
        if (version := _version(file, name)) and not version.is_prerelease
        if not wanted or _allows(pythons or "", wanted)
    }
    if not found:
        raise SetupError(f"the package index has no release of {name}")
    return [str(version) for version in sorted(found)]


def between(versions: list[str], low: str, high: str) -> list[str]:
    """From `low` to `high`, both included; newest first when `high` is the older."""
    first, last = sorted((Version(low), Version(high)))
    inner = sorted({v for v in versions if first < Version(v) < last}, key=Version)
    return [low, *(inner if Version(low) < Version(high) else inner[::-1]), high]


def _places(index: Index, name: str) -> Iterator[str]:
    if not index.offline:
        chosen = (os.environ.get(each) for each in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
        main = next(filter(None, chosen), index.settings.get("index-url", DEFAULT_INDEX))
        for url in (main, *index.variables().get("UV_INDEX", "").split()):
            # uv lets an index be named, as in `mirror=https://...`.
            yield f"{re.sub(r'^[A-Za-z0-9_.-]+=', '', url).rstrip('/')}/{name}/"
    yield from index.values("find-links")


def _files(place: str, index: Index) -> Files:
    if place.startswith(("http://", "https://")):
        return _links(_download(place, index))
    path = Path(unquote(urlsplit(place).path) if place.startswith("file:") else place)
    page = path / "index.html" if path.is_dir() else path
    try:
        if page.is_file():
            return _links(page.read_bytes())
        return [(name, None) for name in os.listdir(path)] if path.is_dir() else []
    except OSError as error:
        raise SetupError(f"the package index cannot be read: {error}") from None


def _download(url: str, index: Index) -> bytes:
    """The client of pypi-simple bounds no page's size, and cannot fetch a `find-links` page."""
    import requests

    settings, content = index.settings, bytearray()
    trusted = {urlsplit(url).hostname, urlsplit(url).netloc} & set(index.values("trusted-host"))
    proxy = settings.get("proxy")
    try:
        with requests.get(
            url,
            headers={"Accept": "application/vnd.pypi.simple.v1+html, text/html"},
            timeout=TIMEOUT_SECONDS,
            stream=True,
            verify=not trusted and (settings.get("cert") or os.environ.get("SSL_CERT_FILE", True)),
            cert=settings.get("client-cert"),
            proxies=dict.fromkeys(("http", "https"), proxy) if proxy else None,
        ) as reply:
            if reply.status_code == 404:
                return b""
            if not reply.ok:
                raise SetupError(f"the package index answered {reply.status_code}")
            for piece in reply.iter_content(1 << 16):
                content += piece
                if len(content) > MAX_PAGE_BYTES:
                    raise SetupError(f"the package index sent over {MAX_PAGE_BYTES >> 20} MiB")
    except OSError as error:
        # This may reach a public issue, so it names no host.
        why = f"the package index did not answer ({type(error).__name__})"
        raise SetupError(why, without_passwords(str(error))) from None
    return bytes(content)


def _links(page: bytes) -> Files:
    from pypi_simple import ProjectPage, UnsupportedRepoVersionError

    try:
        listed = ProjectPage.from_html("", page).packages
    except (UnsupportedRepoVersionError, ValueError) as error:
        why = f"the package index sent a page that cannot be read ({type(error).__name__})"
        raise SetupError(why, without_passwords(str(error))) from None
    # By the address, as pip does: a web server's listing of a folder shortens the names.
    return [
        (unquote(urlsplit(file.url).path.rpartition("/")[2]), file.requires_python)
        for file in listed
        if not file.is_yanked
    ]


def _version(file: str, package: str) -> Version | None:
    with suppress(ValueError):
        parse = parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename
        name, version = parse(file)[:2]
        return version if name == package else None
    return None


def _allows(pythons: str, python: str) -> bool:
    with suppress(ValueError):
        # `3.10` stands for its newest patch release.
        return SpecifierSet(pythons).contains(python if python.count(".") > 1 else f"{python}.99")
    return True
