"""The manual's links, and the tutorial's commands."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.report.rendered import Rendered

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def test_no_link_is_broken():
    broken = []
    for page in PAGES:
        text = page.read_text()
        for link in map(urlsplit, (*Rendered(text).links, *re.findall(r"!\[.*?]\((.*?)\)", text))):
            target = page.parent / link.path if link.path else page
            if link.scheme:
                continue
            if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                broken.append(f"{page.name}: {link.geturl()}")
    assert broken == []


def test_the_code_cites_pages_that_exist():
    folders = ("bot", "runners", "benchmarks")
    texts = (file.read_text() for each in folders for file in (ROOT / each).rglob("*.py"))
    cited = {path for text in texts for path in re.findall(r"docs/[\w/-]+\.md", text)}
    assert cited and [path for path in cited if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    linked = {urlsplit(each).path for each in Rendered((ROOT / "README.md").read_text()).links}
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")} <= linked


@pytest.mark.full("needs other releases")
def test_the_tutorial_prints_what_it_says(tmp_path):
    blocks = FENCED.findall((ROOT / "docs/tutorial.md").read_text())
    script = "".join(text if kind == "sh" else "echo @@@\n" for kind, text in blocks)
    git = {
        f"GIT_{who}_{x}": "a@b.test" for who in ("AUTHOR", "COMMITTER") for x in ("NAME", "EMAIL")
    }
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | git | {"PATH": path, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    shown = [text for kind, text in blocks if kind != "sh"]
    for text, printed in zip(shown, done.stdout.split("@@@\n")[:-1], strict=True):
        for line in text.splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(f"(?m)^{pattern}$", printed), (line, printed, done.stderr[-2000:])
