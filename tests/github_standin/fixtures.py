"""Import these into a `conftest.py`."""

import pytest

from tests.github_standin import StandIn


@pytest.fixture
def hub(tmp_path):
    with StandIn(tmp_path / "github") as hub:
        yield hub


@pytest.fixture
def checked_hub(tmp_path):
    """One whose every reply and payload is validated."""
    with StandIn(tmp_path / "github", validate=True) as hub:
        yield hub
