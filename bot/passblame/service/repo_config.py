"""A repository's config as the service reads it."""

from functools import lru_cache

from passblame.config import CONFIG_PATH, MAX_CONFIG_BYTES, Config, ConfigError, parse_config
from passblame.github.errors import TooLarge
from passblame.github.repo import Repo


def fetch_config(repo: Repo) -> bytes | None:
    """From the default branch, never from a pull request."""
    try:
        return repo.file(CONFIG_PATH)
    except TooLarge:
        return bytes(MAX_CONFIG_BYTES + 1)  # for the parser to refuse in its own words


@lru_cache(maxsize=256)
def read_config(data: bytes) -> Config | ConfigError:
    try:
        return parse_config(data)
    except ConfigError as error:
        return error


def run_config(data: bytes) -> Config:
    """Of a run or job that was started, so it was valid."""
    config = read_config(data)
    if isinstance(config, ConfigError):
        raise config
    return config
