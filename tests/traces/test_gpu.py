"""Captures base and head with each real tool, and compares them with `passblame trace`."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from passblame.cli.trace import trace
from passblame_runner.traces.capture import CaptureError, capture, tools

SUITES = Path(__file__).with_name("suites")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no GPU"),
]


@pytest.fixture(autouse=True)
def suites(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SUITES, tmp_path / "suites"))


@pytest.mark.parametrize(
    ("tool", "suite", "kernel", "launches", "slower"),
    [
        ("iket", "annotated.py", "tiles", 5, "compute"),
        ("proton", "scoped.py", "staged", 6, "compute"),
        ("proton", "plain.py", "settle", 6, None),
        ("torch", "plain.py", "settle", 6, None),
    ],
)
def test_what_became_slower_leads(tool, suite, kernel, launches, slower, tmp_path, monkeypatch):
    if tool == "iket":
        try:
            tools.iket_command()
        except CaptureError as error:
            pytest.skip(str(error))
    for side, steps in (("base", "200"), ("head", "600")):
        monkeypatch.setenv("STEPS", steps)
        assert capture(tool, [suite], tmp_path / side, 300).perfetto
    sides = [str(tmp_path / "base"), str(tmp_path / "head")]
    arguments = [*sides, "--format", "json", "--out", str(tmp_path / "page")]
    result = CliRunner().invoke(trace, arguments, standalone_mode=False)
    first = json.loads(result.stdout)["kernels"][0]
    assert kernel in first["name"]
    assert (first["mark"], first["head"]["count"]) == ("slower", launches)
    assert [each["name"] for each in first["ranges"][:1]] == ([slower] if slower else [])
    assert result.return_value == 1


def test_proton_times_kernels_when_none_that_ran_has_a_scope(tmp_path):
    summary = capture("proton", ["scoped.py", "-k", "no_scope"], tmp_path / "out", 300).summary
    assert [(kernel.name, kernel.ranges) for kernel in summary.kernels] == [("unscoped", ())]
