"""The templates that a repository overrides on its default branch."""

import logging
import time
from collections.abc import Mapping

from passblame.config import Config
from passblame.github.errors import Refused, TooLarge
from passblame.github.repo import Repo
from passblame.service.repo_config import read_config

logger = logging.getLogger("passblame")


class Wording:
    """Each override costs a request, so they are kept for a short while."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._kept: dict[tuple[str, str], tuple[float, Mapping[str, str]]] = {}

    def overrides(self, repo: Repo, config_file: bytes | None) -> Mapping[str, str]:
        """Template text by name."""
        config = None if config_file is None else read_config(config_file)
        if not isinstance(config, Config) or not config.templates:
            return {}
        key = (repo.name, config.templates)
        until, found = self._kept.get(key, (0.0, {}))
        if time.monotonic() > until:
            try:
                files = repo.folder(config.templates)
            except (Refused, TooLarge) as error:  # the verdict matters more than its words
                logger.warning("using the built-in templates: %s", error)
                files = {}
            found = {name: data.decode("utf-8-sig", "replace") for name, data in files.items()}
            self._kept[key] = (time.monotonic() + self._seconds, found)
        return found
