"""Import these into a `conftest.py`."""

import os
import shutil
import sys
from pathlib import Path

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


@pytest.fixture
def program(monkeypatch):
    """Finds a program, also among those of `scripts/install-tools`, or skips the test."""
    tools = Path(__file__).resolve().parents[2] / ".tools" / "bin"
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)

    def find(name):
        path = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
        return path or pytest.skip(f"there is no {name}: scripts/install-tools installs it")

    return find
