"""Where packages come from: pip's settings, which uv does not read, in the form that it does."""

import configparser
import os
import re
from dataclasses import dataclass
from pathlib import Path

_SETTINGS = (
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "trusted-host",
    "cert",
    "client-cert",
    "proxy",
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


@dataclass(frozen=True)
class Index:
    settings: dict[str, str]  # by the names in `pip.conf`

    @property
    def offline(self) -> bool:
        return self.settings.get("no-index", "").lower() in ("1", "true", "yes", "on")

    def values(self, name: str) -> list[str]:
        return self.settings.get(name, "").split()

    def identity(self) -> list[str]:
        """What decides which file a pin means. A rotated password does not."""
        own = [os.environ.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX")]
        places = [self.settings.get(name, "") for name in _SETTINGS[:4]]
        return [without_passwords(" ".join(place.split())) for place in (*places, *own)]

    def local_paths(self) -> list[Path]:
        """The files and folders of this machine that an installer must be able to read."""
        public = [name for name in _SETTINGS if name != "client-cert"]
        values = [value for name in public for value in self.values(name)]
        paths = [value.removeprefix("file://") for value in values]
        # A local index's pages link to files beside its `simple` folder.
        return [Path(re.sub(r"/simple/?$", "", p)) for p in paths if p.startswith("/")]

    def variables(self) -> dict[str, str]:
        """For uv and pip alike. A setting that the user made for uv itself wins."""
        chosen = {
            "UV_DEFAULT_INDEX": self.settings.get("index-url", ""),
            "UV_INDEX": " ".join(self.values("extra-index-url")),
            "UV_FIND_LINKS": ",".join(filter(_is_there, self.values("find-links"))),
            "UV_INSECURE_HOST": " ".join(self.values("trusted-host")),
            # pip takes the best match of all its indexes, and its users rely on that.
            "UV_INDEX_STRATEGY": "unsafe-best-match" if self.values("extra-index-url") else "",
            "SSL_CLIENT_CERT": self.settings.get("client-cert", ""),
            **dict.fromkeys(_PROXIES, ""),
            **dict.fromkeys(_PROXIES[:2], self.settings.get("proxy", "")),
        }
        if "UV_INDEX_URL" in os.environ:
            del chosen["UV_DEFAULT_INDEX"]
        chosen = {name: os.environ.get(name, value) for name, value in chosen.items()}
        cert = self.settings.get("cert") or os.environ.get("SSL_CERT_FILE", "")
        chosen["SSL_CERT_DIR" if os.path.isdir(cert) else "SSL_CERT_FILE"] = cert
        chosen |= {_variable(name): " ".join(self.values(name)) for name in self.settings}
        return {name: value for name, value in chosen.items() if value}


def without_passwords(text: str) -> str:
    """pip takes a proxy with no scheme too."""
    return re.sub(r"(?<=://)[^/\s]*@|(?<!\S)[^/\s:]*:[^/\s]*@", "", text)


def read_index(prefix: str) -> Index:
    """pip's settings for the environment at `prefix`, with pip's own order of precedence."""
    parser = configparser.RawConfigParser(strict=False)
    for file in _config_files(prefix):
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue  # pip itself refuses such a file, and says why
    settings = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            for key, value in parser.items(section):
                settings[key.replace("_", "-").removeprefix("--")] = value
    for name in _SETTINGS:
        settings[name] = os.environ.get(_variable(name)) or settings.get(name, "")
    return Index({name: os.path.expanduser(settings[name]) for name in _SETTINGS if settings[name]})


def _variable(name: str) -> str:
    return "PIP_" + name.upper().replace("-", "_")


def _is_there(place: str) -> bool:
    """pip passes over a folder of links that is missing, where uv would stop."""
    path = place.removeprefix("file://")
    return "://" in path or "%" in path or os.path.exists(path)


def _config_files(prefix: str) -> list[str]:
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    files = [*(f"{folder}/pip/pip.conf" for folder in system), "/etc/pip.conf"]
    if not os.path.exists(chosen):
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        files += [os.path.expanduser("~/.pip/pip.conf"), f"{user}/pip/pip.conf"]
    return [*files, f"{prefix}/pip.conf", *([chosen] if chosen else [])]
