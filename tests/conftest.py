"""Fixtures and rules for the whole suite."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_configure(config):
    # A test that forgets its stand-in must never reach the real GitHub. Port 9 is `discard`.
    os.environ["PASSBLAME_GITHUB_URL"] = "http://127.0.0.1:9"
    # Options for this run must not reach the suites that it runs.
    os.environ.pop("PYTEST_ADDOPTS", None)
    os.environ.pop("PYTEST_XDIST_WORKER_COUNT", None)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("gpu") and not shutil.which("nvidia-smi"):
            item.add_marker(pytest.mark.skip(reason="there is no GPU"))
        if not config.getoption("--full") and (marker := item.get_closest_marker("full")):
            why = marker.args[0] if marker.args else "slow"
            item.add_marker(pytest.mark.skip(reason=f"{why}: runs in `make test-full`"))


@pytest.fixture(scope="session")
def shared():
    """The folder of samples beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared beside the checkout")
    return SHARED
