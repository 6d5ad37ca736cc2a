"""A repository's config. Importing this is cheap: YAML and the schema load when a file is read."""

from passblame.config.jobs import job_spec
from passblame.config.model import (
    CONFIG_PATH,
    Config,
    ConfigError,
    EngineName,
    Known,
    MatrixCell,
    Mistake,
    Schedule,
    ScheduledCell,
    Triggers,
    Workflow,
)
from passblame.config.triggers import why_skipped

__all__ = [
    "CONFIG_PATH",
    "MAX_CONFIG_BYTES",
    "Config",
    "ConfigError",
    "EngineName",
    "Known",
    "MatrixCell",
    "Mistake",
    "Schedule",
    "ScheduledCell",
    "Triggers",
    "Workflow",
    "job_spec",
    "parse_config",
    "why_skipped",
]

MAX_CONFIG_BYTES = 256 << 10


def parse_config(data: bytes, check_times: bool = True) -> Config:
    """Read the bytes of a config file, or raise `ConfigError`.

    Checking when its schedules fire takes a cron parser, which commands that run tests do without.
    """
    if len(data) > MAX_CONFIG_BYTES:
        raise ConfigError(Mistake(1, f"the file is larger than {MAX_CONFIG_BYTES >> 10} KiB"))
    from passblame.config.parse import parse

    return parse(data, check_times)
