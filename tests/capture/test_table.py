import subprocess
import sys

import pytest

from passblame_runner.capture.table import FRONTS, resumed


def test_the_supervisor_starts_without_a_compiler_torch_or_numpy():
    code = "import sys, passblame_runner.__main__; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "passblame_runner.capture.table" in loaded
    assert not loaded & {"torch", "numpy", *(front.module for front in FRONTS.values())}


@pytest.mark.parametrize("compiler", ["apache-tvm", "unheard-of", None])
def test_only_a_stepped_compiler_is_resumed(compiler):
    with pytest.raises(LookupError, match=repr(compiler)):
        resumed({"compiler": compiler})


def test_only_one_front_has_its_tests_run_again():
    """A held test does not say which compiler it is held for."""
    assert sum(front.rerun is not None for front in FRONTS.values()) == 1
