"""What a command answers."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reply:
    template: str  # under `templates/replies/`, without `.j2`
    values: dict[str, Any] = field(default_factory=dict)  # as JSON, until it has been posted
