"""Projects and edited compilers to run the terminal's commands on. They need no network."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path


def passblame(folder, *arguments, **variables):
    """The JSON report."""
    command = [sys.executable, "-m", "passblame", arguments[0], "--format", "json"]
    path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path))
    done = subprocess.run(
        [*command, "--python", sys.executable, *map(str, arguments[1:])],
        cwd=folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables},
        capture_output=True,
        text=True,
    )
    print(done.stderr[-6000:])
    report = json.loads(done.stdout)
    for cell in report["cells"]:
        print(cell["doubts"], cell["profile"] and cell["profile"]["launches"])
    print([(each["message"], each["culprit"], each["change"]) for each in report["findings"]])
    assert done.returncode == ["clean", "regressed", "inconclusive"].index(report["verdict"])
    return report


def commit(folder):
    who = ["-c", "user.name=contributor", "-c", "user.email=contributor@example.com"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Base"]):
        subprocess.run(["git", *who, *words], cwd=folder, check=True)


def triton_without(folder, *adders):
    """Links to the installed Triton, but for a backend that no longer calls these."""
    source, target = Path(find_spec("triton").origin).parent, folder / "triton"
    for step in ("backends", "nvidia", "compiler.py"):
        target.mkdir(parents=True)
        for entry in source.iterdir():
            if entry.name not in (step, "__pycache__"):
                (target / entry.name).symlink_to(entry)
        source, target = source / step, target / step
    text = source.read_text()
    for adder in adders:
        text, found = re.subn(rf"[\w.]+\.{adder}\(.*\)", "pass", text)
        assert found, adder
    target.write_text(text)
    return folder
