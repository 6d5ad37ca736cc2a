"""Which new folders make a suite unsafe to start again."""

import subprocess
import sys

import pytest

WATCH = """
import os, types
from passblame_runner.recording.side_effects import SideEffects

top, effects = os.getcwd(), SideEffects()
places = dict(top=top, cache="/none", out="/none", journals="/none/journals")
effects.watch(types.SimpleNamespace(**places, owns=lambda path: path == "conftest.py"), list)
effects.in_test = {in_test}
exec(compile("os.mkdir('made')", {file!r}, "exec"))
print(effects.seen)
"""


@pytest.mark.parametrize(
    ("file", "in_test", "counts"),
    [("plugin.py", False, False), ("conftest.py", False, True), ("plugin.py", True, True)],
)
def test_a_plugin_s_folder_does_not_count(tmp_path, file, in_test, counts):
    code = WATCH.format(file=file, in_test=in_test)
    seen = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert seen == f"{counts}\n"
