"""A pytest plugin that turns the stand-in on. To run one file of checks:

pytest -p tests.standin.installed tests/standin/checks/check_tensors.py
"""

import tempfile

from passblame_runner import standin
from passblame_runner.gpus import GPUS

SCRATCH = tempfile.TemporaryDirectory()
standin.install(GPUS["sm_90"], SCRATCH.name)
