"""What `passblame init` writes and `passblame doctor` checks."""

from functools import cache
from pathlib import Path

import jinja2

PACKAGE = Path(__file__).parents[1]


@cache
def words() -> jinja2.Environment:
    """The templates of `templates/setup/`, which are plain text for a terminal."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(PACKAGE / "templates" / "setup"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
