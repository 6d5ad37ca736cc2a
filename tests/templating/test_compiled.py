"""The cache of compiled templates never changes or costs a report."""

import os
import subprocess
import sys

RENDER = """
from passblame.report import Report, render
print(render(Report(()), "comment"), render(Report(()), "text"))
"""


def rendered(cache):
    variables = os.environ | {"PASSBLAME_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", RENDER], env=variables)


def test_cold_warm_damaged_and_unwritable_caches_give_one_report(tmp_path):
    cold = rendered(tmp_path)
    kept = list((tmp_path / "templates").iterdir())
    assert kept
    assert rendered(tmp_path) == cold
    for file in kept:
        file.write_bytes(file.read_bytes()[:20])
    assert rendered(tmp_path) == cold
    assert rendered(kept[0]) == cold
