"""Every kind of finding in every view, with and without a trace."""

import json
from dataclasses import replace

import pytest

from passblame.compare import Basis, Conclusion, Status
from passblame.report import View, annotations, render
from passblame.report.html.standalone import report_html
from passblame.service.schedules import evidence
from passblame.web.pages import run
from passblame_runner.records import Kind
from tests.report.rendered import Rendered
from tests.web.pages.findings import findings
from tests.web.pages.markup import Page
from tests.web.pages.stories import HOSTILE, Story

STORY = Story()
TIMED = STORY.timed()
TRACED_KERNEL = TIMED.tracing.head.kernels[0]
SAMPLES = findings(TRACED_KERNEL.name, HOSTILE)


def test_each_kind_and_basis_has_a_sample():
    assert {finding.kind for finding, _ in SAMPLES.values()} == set(Kind)
    assert {finding.basis for finding, _ in SAMPLES.values()} == set(Basis)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("findings")


def report_of(folder, finding, traced):
    verdict = Conclusion.CLEAN
    if finding.is_open and finding.blocking and finding.status is Status.NEW:
        verdict = Conclusion.REGRESSED
    elif finding.status is Status.SUSPECTED and not finding.rows:
        verdict = Conclusion.INCONCLUSIVE
    tracing = TIMED.tracing if traced else None
    comparison = replace(TIMED, verdict=verdict, findings=(finding,), tracing=tracing)
    report = STORY.report(folder, comparison)
    return replace(report, cells=(replace(report.cells[0], name="h100"),))


@pytest.mark.parametrize("traced", [False, True], ids=["plain", "traced"])
@pytest.mark.parametrize("name", SAMPLES)
def test_each_view_tells_it(site, public, folder, monkeypatch, name, traced):
    finding, said = SAMPLES[name]
    report = report_of(folder, finding, traced)
    monkeypatch.setattr(run._Stored, "report", lambda _: report)
    pages = {"file": Page(report_html(report)), "served": site.page(public.urls["run"])}
    markdown = {v: render(report, v) for v in (View.COMMENT, View.CHECK_SUMMARY, View.MARKDOWN)}
    if finding.is_open:
        markdown["issue"] = evidence.words(report, {})[1]
    parsed = {view: Rendered(text) for view, text in markdown.items()}
    texts = {view: each.text for view, each in (pages | parsed).items()}
    texts[View.TEXT] = render(report, View.TEXT)
    texts = {view: " ".join(text.split()) for view, text in texts.items()}

    assert not any(page.injected for page in pages.values())
    assert not any({"img", "script"} & set(each.tags) for each in parsed.values())
    assert [view for view, text in texts.items() if "None" in text or "\u202e" in text] == []
    # Only pages have room for the evidence of what does not count.
    for view in texts if finding.is_open else pages:
        assert finding.id in texts[view], view
        assert "Next: " in texts[view] or not finding.is_open, view
        assert said in texts[view] or (view, name) == ("issue", "not blocking"), view
        if traced and finding.change and finding.kind is Kind.SLOWDOWN:
            assert any(each.name in texts[view] for each in TRACED_KERNEL.ranges), view

    facts = json.loads(render(report, View.JSON))
    (listed,) = facts["findings"] + facts["accepted"]
    assert (listed["kind"], listed["basis"]) == (finding.kind, finding.basis)
    assert bool(listed["retried"]) == bool(finding.retried)
    for view in (View.STATUS, View.CHECK_TITLE):
        line = render(report, view)
        assert "\n" not in line and line
        assert ("No new findings" in line) == (
            report.verdict is Conclusion.CLEAN and (finding.blocking or not finding.is_open)
        )
    placed = [(each.path, each.line, bool(each.title)) for each in annotations(report)]
    assert placed == [("kernels.py", 20, True)] * bool(finding.is_open and finding.location)
