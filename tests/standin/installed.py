"""A pytest plugin that turns the stand-in on. To run one file of checks:

pytest -p tests.standin.installed tests/standin/checks/check_tensors.py
"""

from passblame_runner import standin
from passblame_runner.gpus import GPUS

standin.install(GPUS["sm_90"])
