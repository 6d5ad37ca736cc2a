"""Real traces, from a slash command through the bot's own jobs to the PR comment."""

import gzip
import json
import re

import pytest

from tests.github_standin.fixtures import hub  # noqa: F401
from tests.service.bots import get
from tests.service.world import CONFIG_PATH, start_bot  # noqa: F401
from tests.traces.samples import DATA, text_of

TRACE = "written/iket_pid_0x1.trace.json"
INFO = "nvidia_cutlass_dsl_libs_base-4.8.0.dist-info"
TOOL = 'import os\nos.environ["STANDIN_VARIABLE"] = "IKET_INJECTION_CONFIG"\n'
# A suite with no Triton kernel, and a `run-iket` that leaves the trace that the commit holds.
FILES = {
    CONFIG_PATH: "tests: test_tiles.py\ntriggers: {labels: [gpu]}\n",
    "test_tiles.py": "def test_tiles(): pass\n",
    f"{INFO}/METADATA": "Name: nvidia-cutlass-dsl-libs-base\nVersion: 4.8.0\n",
    f"{INFO}/entry_points.txt": "[console_scripts]\nrun-iket = tool:entrypoint\n",
    "nvidia_cutlass_dsl/dsl_packages/tool.py": TOOL + (DATA.parent / "iket_standin.py").read_text(),
    TRACE: text_of("iket-4.8-base"),
}


@pytest.mark.full("runs a suite through the service")
def test_the_slower_range_reaches_the_comment(hub, start_bot):  # noqa: F811
    repo = hub.create_repo("example/tiles", FILES, private=True)
    bot = start_bot(local_jobs=1, public_url="https://bot.example")
    pull = repo.open_pull({TRACE: text_of("iket-4.8-head")})
    pull.comment("/passblame trace iket", by="maintainer")
    comment = hub.wait_for(lambda: pull.bot_comments, 300)[0].body
    assert "✅ No new findings" in comment  # a trace gives no verdict
    assert "| `compute` | 2.75 µs | 8.19 µs | ████████ " in comment
    page, perfetto = re.findall(r"\(https://bot\.example(/artifacts/[^)]+)\)", comment)
    assert b"compute" in get(bot.url + page)[1]
    assert json.loads(gzip.decompress(get(bot.url + perfetto)[1]))["traceEvents"]
