"""Every page in Chromium."""

from itertools import pairwise
from pathlib import Path

import pytest

from passblame.report.html.standalone import report_html
from passblame.store import rows, tables
from tests.web.pages.browser import Tab, chromium
from tests.web.pages.site import Project
from tests.web.pages.stories import HOSTILE, Story

pytestmark = pytest.mark.full("needs Chromium")

BACKGROUNDS = {"light": "rgb(255, 255, 255)", "dark": "rgb(13, 17, 23)"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.mark.parametrize(("scheme", "width"), [(s, w) for s in BACKGROUNDS for w in (1200, 360)])
def test_each_page_can_be_read_and_needs_no_other_host(
    browser, site, public, private, tmp_path, scheme, width
):
    file = tmp_path / "report.html"
    file.write_bytes(report_html(Story().everything(tmp_path)))
    with Tab(browser, scheme, width) as tab:
        for url in (*public.urls.values(), file.as_uri(), f"{site.url}/pages/lacking"):
            assert not tab.complaints
            page = tab.open(url)
            background = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert background == BACKGROUNDS[scheme], url
            assert tab.least_contrast[0] >= 4.5, (url, tab.least_contrast)
            assert tab.overflow <= 0, url
        assert all(url.startswith((f"{site.url}/pages/", "file:")) for url in tab.requests)


@pytest.mark.parametrize("scheme", BACKGROUNDS)
def test_hostile_names_stay_text(browser, site, private, tmp_path, scheme):
    file = tmp_path / "report.html"
    file.write_bytes(
        report_html(Story(HOSTILE.replace("src=", f"src={site.url}/")).everything(tmp_path))
    )
    with Tab(browser, scheme, 360) as tab:
        answered = []
        tab.page.on(
            "requestfailed", lambda request: answered.append((request.url, request.failure))
        )
        for url in (*private.urls.values(), file.as_uri()):
            page = tab.open(url)
            assert "<img class=injected" in page.inner_text("main"), url
            assert page.locator(".injected").count() == 0 and tab.overflow <= 0, url
            # The timelines are markup of the tested code's, and here it has added its own.
            for frame in page.frames[1:]:
                assert frame.locator("script.injected").count() == 1
                assert frame.title() != "run" and frame.evaluate("origin") == "null"
        asked = [url for url in tab.requests if url.endswith("injected.png")]
        assert answered == [(url, "csp") for url in asked]


def test_from_a_signed_link_to_the_evidence_with_no_javascript(browser, private):
    with Tab(browser, java_script_enabled=False) as tab:
        page = tab.page
        page.goto(private.urls["repository"])
        page.click("a:text-is('nightly')")
        page.click("text=3 series over time")
        page.fill("[name=q]", "T=2048")
        page.click("button")
        page.wait_for_url("**q=T*")
        assert page.inner_text("h1") == "1 series matching T=2048"
        page.click("nav >> text=kernels/secret")
        page.click("text=Pull request #41")
        page.click("text=Pass by pass")
        assert page.is_visible(".culprit .diff .added") and not page.is_visible(".steps .diff")
        with page.expect_download() as download:
            page.click("text=Reproducer bundle")
        assert Path(download.value.path()).read_bytes() == b"a bundle"
        assert page.frame_locator("iframe").locator("rect").count() > 20

        # By itself, the timelines' page is a download too.
        with page.expect_download(), pytest.raises(Exception, match=r"Download|ERR_ABORTED"):
            page.goto(page.frames[1].url)


def test_the_file_gives_its_downloads(browser, tmp_path):
    file = tmp_path / "report.html"
    file.write_bytes(report_html(Story().everything(tmp_path / "gone")))
    with Tab(browser) as tab, tab.open(file.as_uri()).expect_download() as download:
        tab.page.click("text=Reproducer bundle")
        assert download.value.suggested_filename.startswith("reproducer-")
        assert Path(download.value.path()).read_bytes() == b"a bundle"


def boxes(locator):
    """Where each piece of text lies."""
    return locator.evaluate_all("""all => all.map(each => {
      const range = document.createRange();
      range.selectNodeContents(each);
      return range.getBoundingClientRect().toJSON();
    }).filter(box => box.width)""")


@pytest.mark.parametrize("width", [320, 700, 1200])
def test_labels_are_whole_and_the_frame_fits_its_lanes(browser, site, width):
    project = Project(site, f"kernels/wide-{width}", nights=9)
    with site.database.write() as db:
        series = rows.series.change(db, project.series[0], unit="tokens/s")
        points = tables.points.update().filter_by(series_id=series.id)
        db.execute(points.values(value=tables.points.c.value * 1.5e13))
    with Tab(browser, width=width) as tab:
        labels = boxes(tab.open(project.urls["series"]).locator(".plot .rule + text"))
        assert labels and min(box["left"] for box in labels) >= 0

        frame = tab.open(project.urls["run"]).frames[1]
        end = frame.locator(".lane").last.evaluate("e => e.getBoundingClientRect().bottom")
        assert 0 <= frame.evaluate("innerHeight") - end <= 20
        assert frame.evaluate("document.documentElement.scrollHeight <= innerHeight")
        ticks = boxes(frame.locator(".axis").first.locator("span"))
        assert len(ticks) >= 2 and ticks[-1]["right"] <= frame.evaluate("innerWidth")
        assert all(a["right"] <= b["left"] for a, b in pairwise(ticks))
