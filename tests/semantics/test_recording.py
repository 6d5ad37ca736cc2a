"""What an H200 gave for some launches of `calibration_suite.py`, compiled by Triton 3.6.0."""

from pathlib import Path

import numpy as np
import pytest

from passblame_runner.semantics import Reference, load
from tests.device import recorder

FILES = sorted(Path(__file__).with_name("recording").glob("*.npz"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_gpu_is_within_the_policy_and_other_bytes_are_not(file):
    recorded = recorder.load(file)
    reference, left = Reference(load(recorded.module), recorded.call), recorded.left
    assert reference.compare_memory(left) is None
    assert reference.compare_memory({storage: np.invert(data) for storage, data in left.items()})
