"""What each page says."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.report.downloads import file_name
from passblame.report.html.frame import frame_size
from passblame.store import jobs, rows, tables
from passblame.web.pages import matrix, overview, routes, run
from passblame.web.pages.chart import Frame
from tests.results.samples import PASS
from tests.service.bots import get
from tests.web.pages.site import CELLS, Project, Site
from tests.web.pages.stories import Story


def test_the_overview_has_the_queue_and_pages_through_the_runs(site, public):
    url = public.urls["repository"]
    page = site.page(url)
    assert "1 running, 1 waiting" in page.text and "trying again: the runner was lost" in page.text
    assert "Pull request #41 · 1 miscompile, 1 slowdown" in page.text
    assert "Skipped: a draft" in page.text and f"compiler pass {PASS} #40" in page.text
    older = site.page(urljoin(url, page.values("a", "href")[-1]))
    nights = [each.text.count("Schedule nightly") for each in (page, older)]
    assert nights == [overview.RUNS_PER_PAGE - 3, 43 - overview.RUNS_PER_PAGE]
    assert "Older runs" not in older.text


def test_the_root_leads_to_the_pages(site, public):
    assert "Recent runs" in site.page(f"{site.url}/").text
    assert "Recent runs" in site.page(f"{site.url}/pages").text


def test_a_run_has_its_evidence_and_its_downloads(site, public):
    url = public.urls["run"]
    page = site.page(url)
    assert "4 passes changed the module" in page.text and "12.4% slower" in page.text
    assert "/passblame accept wrong-values-450b4d6a REASON" in page.text
    files = [urljoin(url, each) for each in page.values("a", "href") if "/files/" in each]
    contents = [get(each)[1] for each in files]
    assert {b"a bundle", b"before", b"after", b"{}"} <= set(contents)
    assert sum(each.startswith(b'{"type":"environment"') for each in contents) == 5
    assert b"<rect" in get(urljoin(url, page.values("iframe", "src")[0]))[1]
    assert json.loads(get(f"{url}/report.json")[1])["verdict"] == "regressed"


def test_a_download_is_named_for_what_it_is(site, public):
    def saved_as(url):
        return re.fullmatch(
            r'attachment; filename="([\w.-]+)"', get(url)[2]["Content-Disposition"]
        )[1]

    url = public.urls["run"]
    files = [urljoin(url, each) for each in site.page(url).values("a", "href") if "/files/" in each]
    names = {re.sub(r"-[0-9a-f]{8}\b", "", saved_as(each)): each for each in files}
    assert {"reproducer.zip", "ir-before-pass.mlir", "ir-after-pass.mlir"} < set(names)
    assert f"run-{public.run.id}-h100-follow_up-results.jsonl" in names
    assert saved_as(names["reproducer.zip"] + "%22%0d%0a.exe").startswith("artifact-")
    assert file_name("run", '../"a\r\n\u202e;', "results.jsonl") == "run-a-results.jsonl"


def test_a_slowdowns_rows_link_to_their_series(site, tmp_path, monkeypatch):
    project, story = Project(site, "kernels/linked", nights=1), Story()
    report = story.report(tmp_path, story.benchmarked())
    monkeypatch.setattr(run._Stored, "report", lambda _: report)
    row = report.causes[0].finding.rows[0]
    with site.database.write() as db:
        rows.series.change(db, project.series[0], key=row.series.id)
        rows.series.change(db, project.series[1], key=row.series.id, cell=report.cells[0].name)
    for name in ("night", "run"):
        links = [
            each for each in site.page(project.urls[name]).values("a", "href") if "series" in each
        ]
        assert links == [f"../series/{project.series[1].id}"]


def test_a_change_point_names_the_releases_between_its_runs(site, public):
    project = Project(site, "kernels/released", nights=9)
    with site.database.write() as db:
        later = tables.cell_runs.c.run_id >= project.nights[6].id
        cells = tables.cell_runs.update().filter_by(subject_id=project.schedule.id).where(later)
        db.execute(cells, {"compiler_version": "3.6.0"})
    assert "triton 3.5.1 → 3.6.0 and" in site.page(project.urls["series"]).text
    assert "triton 3.5.1 →" not in site.page(public.urls["series"]).text


@pytest.mark.parametrize(("stated", "height"), [(300, 300), (999_999, 6000), (0, None), ("", 960)])
def test_a_frame_takes_the_height_that_its_page_states_within_bounds(stated, height):
    size = frame_size(f'<meta name="framed-height" content="{stated}">'.encode())
    assert size == (height and {"height": height})


def test_a_run_shows_its_cells_so_far_and_follows_its_jobs(site):
    project = Project(site, "kernels/moving", nights=1)
    assert "Running: 1 of 2 cells done" in site.page(project.urls["running"]).text
    assert "There is a newer run" in site.page(project.urls["held"]).text
    with site.database.write() as db:
        head = next(s.job for s in jobs.steps(db, project.running) if s.job.state == "queued")
        rows.jobs.change(db, head, state=type(head.state).FAILED)
    assert "no answer from 1 of 2 cells" in site.page(project.urls["running"]).text


def test_results_that_cannot_be_read_can_still_be_fetched(site):
    project = Project(site, "kernels/damaged", nights=1)
    with site.database.write() as db:
        jobs.put_file(db, project.job.id, "results.jsonl", jobs.pack(b"\0"))
    assert site.page(project.urls["run"]).text.count("↓ Results") == 5


def test_the_grid_does_not_call_an_old_finding_clean(site, public):
    page = site.page(public.urls["schedule"])
    assert "triton 3.5.1triton 3.8.0triton 3.10.0triton latest" in page.text
    assert page.text.count("regressed since") == 3 and page.text.count("? inconclusive") == 3 + 1
    assert f"compiler pass {PASS} #40" in page.text
    squares = [title.rpartition(": ")[2] for title in page.values("a", "title")[len(CELLS) :]]
    assert len(squares) == 30 * len(CELLS) - 4 * 12  # pinned releases rest one night in seven
    assert (squares.count("regressed"), squares.count("a regression is open")) == (3, 12)
    assert len(site.page(public.urls["schedule"] + "?runs=365").values("a", "title")) > 550


def test_history_outlasts_its_runs_and_a_cell_that_left_the_matrix_leaves_the_grid(site):
    project = Project(site, "kernels/pruned", nights=3)
    first = project.nights[0]
    with site.database.write() as db:
        rows.runs.remove(db, first)
        cells = tables.cell_runs.update().filter_by(run_id=first.id, cell=CELLS[0].name)
        db.execute(cells, {"cell": "retired", "row": "volta"})
    for name in ("schedule", "series"):
        assert f"../runs/{first.id}" not in site.page(project.urls[name]).values("a", "href")
    text = site.page(project.urls["schedule"]).text
    assert "retired" in text and "volta" not in text


def test_a_series_shows_its_change_point_and_the_commits_behind_it(site, public):
    page = site.page(public.urls["series"])
    assert len(page.values("circle", "cx")) == 40 and page.values("g", "class") == ["change bad"]
    before, after = (each.head_commit for each in public.nights[25:27])
    assert f"{public.repository.url}/compare/{before}...{after}" in page.values("a", "href")
    assert "No lasting change" in site.page(f"series/{public.series[1].id}").text


@pytest.mark.parametrize(
    ("search", "count"),
    [
        ("", 3),
        ("FORWARD+2048", 1),
        ("a100+do_bench+2048", 1),
        ("A100+SXM+2048", 1),
        ("%25", 0),
        ("%00", 0),
    ],
)
def test_series_are_searched_by_words(site, public, search, count):
    page = site.page(f"{public.urls['series-list']}?q={search}")
    assert len(page.values("polyline", "points")) == count
    assert page.text.count("% worse") == (search == "")


@pytest.mark.parametrize("value", ["", "-1", "0", "x", "%C2%B2", "9" * 15, "9" * 30])
def test_a_bad_number_in_a_query_is_no_error(site, public, value):
    for name in ("index", "schedule", "series-list"):
        assert get(f"{public.urls[name]}?runs={value}&skip={value}&before={value}")[0] == 200


def test_other_paths_are_not_found(site, public):
    files = f"runs/{public.run.id}/files/{public.job.id}"
    paths = ["runs/x", f"runs/{'9' * 30}", f"schedules/{public.run.subject_id}", f"{files}/a%22b"]
    for path in (*paths, f"{files}/results.jsonl".replace("files", "frames")):
        assert get(f"{site.url}/pages/{path}")[0] == 404


def test_a_slow_run_holds_up_neither_the_listener_nor_the_lists(site, public, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(routes, "MAX_WAITING", 1)
    monkeypatch.setattr(
        run, "_report_values", lambda _: [entered.set(), release.wait(9), {"report": None}][2]
    )
    with ThreadPoolExecutor(1) as visitor:
        slow = visitor.submit(get, public.urls["run"])
        assert entered.wait(9)
        urls = (f"{site.url}/healthz", public.urls["schedule"], public.urls["run"])
        statuses = [get(url)[0] for url in urls]
        release.set()
    assert statuses == [200, 200, 503] and slow.result()[0] == 200


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 4e9), st.floats(5e-324, 1.7e308)), min_size=1, max_size=4))
def test_any_values_lie_inside_their_frame(points):
    frame = Frame.round(*zip(*points, strict=True))
    assert all(0 <= frame.x(at) <= 100 and 0 <= frame.y(value) <= 100 for at, value in points)
    assert len(frame.rules()) <= 6 and all(-1 <= frame.y(each) <= 101 for each in frame.rules())


@pytest.mark.full("needs PostgreSQL")
def test_every_page_on_postgresql(tmp_path, postgres):
    with Site(tmp_path, database_url=postgres()) as site:
        urls = Project(site, "kernels/attention", nights=matrix.SPANS[0]).urls
        for url in (*urls.values(), urls["series-list"] + "?q=forward+%00"):
            assert site.page(url).text
