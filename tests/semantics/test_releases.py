import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import RELEASES, environment

HERE = Path(__file__).parent
SUBJECTS = ("language", "pipelines", "tensor_memory", "partitions", "faults", "comparison")


@pytest.mark.full("compiles every kernel with each Triton release")
@pytest.mark.parametrize("release", RELEASES)
def test_the_executor_follows_every_release(release):
    files = [HERE / f"test_{name}.py" for name in SUBJECTS]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files],
        env=environment(release) | {"THROUGH_PTX": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
