"""Traces through `passblame triage --trace`."""

import gzip
import json
import shutil
from importlib import metadata
from pathlib import Path

import pytest

from tests.pairing.projects import commit, passblame

SUITES = Path(__file__).parents[1] / "traces" / "suites"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "suite", "kernel", "slower"),
    [
        ("iket", "annotated.py", "tiles", ["compute"]),
        ("iket", "annotated.py", "tiles_kernel", ["compute"]),
        ("proton", "scoped.py", "staged", ["compute"]),
        ("torch", "plain.py", "settle", []),
    ],
)
def test_each_tool_shows_what_became_slower(tool, suite, kernel, slower, tmp_path):
    if tool == "iket" and not metadata.entry_points(name="run-iket"):
        pytest.skip("run-iket is not installed")
    (project := tmp_path / "project").mkdir()
    for cubin in SUITES.glob("*.cubin"):
        shutil.copy(cubin, project)
    text = (SUITES / suite).read_text()
    (project / "test_suite.py").write_text(text)
    commit(project)
    (project / "test_suite.py").write_text(text.replace('"200"', '"600"'))
    options = "--base", "HEAD", "--device", "cuda", "--trace", tool
    report = passblame(project, "triage", *options, TVM="1" if kernel == "tiles_kernel" else "")
    trace = report["cells"][0]["trace"]
    first = trace["kernels"][0]
    assert kernel in first["name"]
    assert (first["mark"], [each["name"] for each in first["ranges"][:1]]) == ("slower", slower)
    page = Path(trace["page"]["path"]).read_text()
    assert kernel in page and ("<svg" in page) == bool(slower)  # only ranges have timelines
    assert json.loads(gzip.decompress(Path(trace["perfetto"]["path"]).read_bytes()))["traceEvents"]
    # Only the paired timing convicts, whichever compiler made the kernel.
    (slowdown,) = report["findings"]
    assert kernel in slowdown["call"]["function"]


def test_a_tool_that_is_not_installed_is_an_error(tmp_path):
    if metadata.entry_points(name="run-iket"):
        pytest.skip("run-iket is installed")
    (tmp_path / "test_a.py").write_text("def test_a(): pass")
    report = passblame(tmp_path, "run", "--device", "cpu", "--trace", "iket")
    (doubt,) = report["cells"][0]["doubts"]
    assert (report["verdict"], doubt["gap"]) == ("inconclusive", "not-traced")
    assert doubt["detail"].startswith("tracing with iket needs `run-iket`")
