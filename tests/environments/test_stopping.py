"""A request to end is never lost."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, time
from passblame.environments.process import Stopped, stopping_on_signals

def interrupt():
    signal.raise_signal(signal.SIGTERM)

class Finalized:
    def __del__(self):
        interrupt()

try:
    with stopping_on_signals():
        {}
        time.sleep(20)
except Stopped as stopped:
    print(stopped)
"""


@pytest.mark.parametrize(
    "where",
    [
        "interrupt()",
        "Finalized()",
        "os.register_at_fork(before=interrupt); os.fork() or os._exit(0)",
    ],
)
def test_a_signal_stops_the_work_wherever_it_lands(where):
    done = subprocess.run([sys.executable, "-c", SCRIPT.format(where)], capture_output=True)
    assert (done.stdout, done.stderr) == (b"SIGTERM\n", b"")
