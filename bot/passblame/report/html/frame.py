"""A trace's page in a frame. No script may measure it, so the page says how tall it will be."""

import re

from passblame.report.html.page import Values

# The tested code may have written the figure. Past these bounds the frame scrolls.
MIN_HEIGHT, MAX_HEIGHT = 100, 6000
UNSTATED_HEIGHT = 960  # of an earlier release's page, which shows its tables too
_HEIGHT = re.compile(rb'<meta name="framed-height" content="([0-9]{1,6})">')


def framed(page: bytes) -> bytes:
    """With this mark the page shows its timelines alone, in lines of fixed heights."""
    return page + b'<i class="framed"></i>'


def frame_size(page: bytes) -> Values | None:
    """None if it has no timelines."""
    if (stated := _HEIGHT.search(page, 0, 1000)) is None:
        return {"height": UNSTATED_HEIGHT}
    height = int(stated[1])
    return {"height": min(max(height, MIN_HEIGHT), MAX_HEIGHT)} if height else None
