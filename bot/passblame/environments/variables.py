"""The environment variables that code from a pull request is given."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from passblame.environments.index import without_passwords

# Credentials, the bot's settings, and the files through which a step steers an Actions job.
_WITHHELD = re.compile(
    r"(.*_)?(TOKEN|SECRET|PASSWORD|PASSWD|KEY|APIKEY|CREDENTIALS?|AUTH|PAT|NETRC)(_.*)?"
    r"|(PASSBLAME|ACTIONS|GITHUB|INPUT|SSH|AWS|AZURE|GIT_CONFIG|XDG)_.*"
    r"|PG[A-Z]+|GIT_ASKPASS|.*_CLIENT_CERT",
    re.IGNORECASE,
)
_ALLOWED_IN_SANDBOX = re.compile(
    r"PATH|LANG|TZ|CC|CXX|MAX_JOBS|LD_LIBRARY_PATH|PYTHONUSERBASE|(HTTPS?|NO)_PROXY|.*_CA_BUNDLE"
    r"|(LC|CUDA|NVIDIA|TRITON|TVM|TORCH|PYTORCH|OMP|MKL|OPENBLAS|PIP|UV|SSL_CERT)_.*",
    re.IGNORECASE,
)
_CACHES = (
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TVM_FFI_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CCACHE_DIR",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "PASSBLAME_CACHE_DIR",
)


def without_relative_folders(own: Mapping[str, str]) -> dict[str, str]:
    """An empty entry, as in `/usr/local/cuda/lib64:`, means the current folder. Through it a
    checkout could lend its own libraries to git, or to the program that is about to confine it."""
    cleaned = {
        name: os.pathsep.join(filter(os.path.isabs, own[name].split(os.pathsep)))
        for name in ("PATH", "LD_LIBRARY_PATH")
        if name in own
    }
    return {**own, **cleaned}


def untrusted_variables(own: Mapping[str, str], home: Path, confined: bool) -> dict[str, str]:
    """`own` less its secrets, with a home and caches that no other job reads."""
    # Packages installed with `--user` must outlive the change of home.
    own = {"PYTHONUSERBASE": os.path.expanduser("~/.local"), **without_relative_folders(own)}
    kept = {
        name: without_passwords(value)
        for name, value in own.items()
        if not _WITHHELD.fullmatch(name) and (not confined or _ALLOWED_IN_SANDBOX.fullmatch(name))
    }
    kept.pop("PYTHONPYCACHEPREFIX", None)
    if confined:  # the machine's own settings may hold credentials, and cannot be read
        kept |= {"GIT_CONFIG_NOSYSTEM": "1", "UV_NO_SYSTEM_CONFIG": "1"}
    caches = {name: str(home / ".cache" / name.lower()) for name in _CACHES}
    return kept | caches | {"HOME": str(home), "PIP_CONFIG_FILE": os.devnull}
