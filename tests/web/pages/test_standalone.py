"""The report as one file."""

import base64
import json
import sys

import pytest

from passblame.compare import compare
from passblame.report import CellResult, Report, render
from passblame.report.html import report as view
from passblame.report.html import standalone
from passblame.report.html.standalone import report_html
from tests.cli.test_terminal import passblame
from tests.results import samples
from tests.web.pages.markup import Page
from tests.web.pages.stories import HOSTILE, Story


def page_of(story, folder):
    return Page(report_html(story.report(folder, story.validated())))


def embedded(page):
    addresses = [each for each in page.values("a", "href") if each.startswith("data:")]
    return {base64.b64decode(each.partition(",")[2]) for each in addresses}


@pytest.mark.parametrize("kind", ["validated", "timed", "benchmarked"])
def test_it_says_what_the_comment_says(tmp_path, kind):
    story = Story()
    report = story.report(tmp_path, getattr(story, kind)())
    page = Page(report_html(report))
    text = page.text + "".join(Page(f.encode()).text for f in page.values("iframe", "srcdoc"))
    lines = render(report, "markdown").split("\n")
    said = [lines[0].split(" ", 2)[2], lines[2]]
    said += [part for line in lines if line.startswith("**") for part in line.split("<br>")]
    assert len(said) > 3
    for sentence in said:
        assert sentence.replace("**", "").replace("`", "").replace("\\", "") in text


def test_it_holds_every_pass_its_downloads_and_the_timelines(tmp_path):
    page = Page(report_html(Story().everything(tmp_path)))
    assert "4 passes changed the module" in page.text
    assert f"+2 \u22121 {samples.PASS} ttgir culprit" in page.text
    assert page.values("details", "class").count("culprit") == 1
    assert embedded(page) == {b"a bundle", b"before", b"after", b"{}"}
    (timelines,) = page.values("iframe", "srcdoc")
    assert timelines.count("<rect") > 20 and page.values("iframe", "sandbox") == [None]
    for words in ("no such package", "no runner picked it up", "1 test gone", "cache was cold"):
        assert words in page.text


def test_hostile_text_stays_text(tmp_path):
    page = Page(report_html(Story(HOSTILE).everything(tmp_path)))
    assert not page.injected and "\u202e" not in page.text
    assert HOSTILE.replace("\u202e", "\\u202e") in page.text
    assert all(each.startswith(("#", "data:")) for each in page.values("a", "href"))


@pytest.mark.parametrize(
    "content",
    [
        b"\xff",
        b"{}",
        b"[1]",
        b"[" * 100_000,
        b'[{"pass": 1, "stage": "", "culprit": 0, "diff": 2}]',
    ],
    ids=range(5),
)
def test_a_damaged_list_of_passes_costs_only_itself(tmp_path, content):
    text = page_of(Story(steps=content), tmp_path).text
    assert "The pass-by-pass diff is damaged" in text and "What the pass changed" in text


def test_past_the_limit_the_culprit_is_kept_and_the_rest_is_a_download(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "MAX_STEP_LINES", 10)
    steps = [
        {"pass": name, "stage": "ttir", "culprit": name == "last", "diff": f"+of {name}\n" * 8}
        for name in ("first", "last")
    ]
    page = page_of(Story(steps=json.dumps(steps).encode()), tmp_path)
    assert "+of last" in page.text and "+of first" not in page.text
    assert json.dumps(steps).encode() in embedded(page)
    monkeypatch.setattr(view, "MAX_STEPS", 1)
    assert "is too large to show" in page_of(Story(), tmp_path).text


def test_only_files_that_match_their_names_are_embedded(tmp_path, monkeypatch):
    story = Story()
    report = story.report(tmp_path, story.validated())
    (tmp_path / "secret").write_bytes(b"secret")
    linked = tmp_path / "artifacts" / story.keep(b"before", ".mlir")
    linked.unlink()
    linked.symlink_to(tmp_path / "secret")
    assert embedded(Page(report_html(report))) == {b"a bundle", b"after"}
    climbing = samples.launch(samples.miscompile(ir_before="../secret", ir_steps="../secret"))
    comparison = compare(None, samples.section(climbing))
    assert not embedded(Page(report_html(story.report(tmp_path, comparison))))


def test_downloads_stop_at_their_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(standalone, "MAX_EMBEDDED_BYTES", 10)
    assert embedded(page_of(Story(), tmp_path)) == {b"a bundle"}


def test_a_run_that_is_not_over_is_not_called_clean():
    clean = compare(None, samples.section(samples.launch()))
    page = Page(report_html(Report((CellResult("a", clean), CellResult("b")))))
    assert "Running: 1 of 2 cells done" in page.text
    assert page.values("section", "class") == ["banner busy"]


@pytest.fixture
def folder(tmp_path):
    story = Story()
    (tmp_path / "results.jsonl").write_bytes(samples.jsonl(*story.sides()))
    story.report(tmp_path)
    return tmp_path


def test_the_command_writes_it_without_the_libraries_of_the_service(folder):
    script = """if True:
        import atexit, sys
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        from passblame.cli import main
        main()"""
    arguments = ("diff", ".", ".", "--html", "new/report.html", "--format", "json")
    done = passblame(folder, *arguments, command=(sys.executable, "-c", script))
    assert done.returncode == 1 and json.loads(done.stdout)["verdict"] == "regressed"
    assert not {"github", "sqlalchemy", "aiohttp"} & set(done.stderr.split())
    page = Page((folder / "new/report.html").read_bytes())
    assert samples.PASS in page.text and b"a bundle" in embedded(page)


def test_a_command_that_fails_leaves_no_earlier_verdict(folder):
    (folder / "report.html").write_text("No new findings")
    assert passblame(folder, "diff", "lacking", ".", "--html", "report.html").returncode == 2
    text = Page((folder / "report.html").read_bytes()).text
    assert "Inconclusive" in text and "No new findings" not in text


@pytest.mark.parametrize(
    ("command", "path", "words"),
    [
        ("run", "results.jsonl", "not named as an HTML"),
        ("triage", "results.jsonl/a", "cannot write"),
    ],
)
def test_a_bad_path_is_refused_before_anything_runs(folder, command, path, words):
    before = (folder / "results.jsonl").read_bytes()
    done = passblame(folder, command, "--html", path)
    assert done.returncode == 2 and words in done.stderr
    assert (folder / "results.jsonl").read_bytes() == before
