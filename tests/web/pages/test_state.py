"""The pages and a tracking issue's grid say how a schedule stands, whatever its last run said."""

import time

from passblame.store import rows, tables
from passblame.store.model import RegressionState
from tests.service.bots import get
from tests.service.nights import NO_BISECT
from tests.service.world import CONFIG_PATH
from tests.web.pages.markup import Page
from tests.web.pages.site import CELLS, Project


def standing(page):
    """Each cell's word in the grid."""
    titles = (title.partition(": ") for title in page.values("a", "title")[: len(CELLS)])
    return {cell: word for cell, _, word in titles}


def test_a_slowdown_that_no_later_run_reports_keeps_its_cells_red(site):
    project = Project(site, "kernels/slower", nights=8)
    with site.database.write() as db:
        cells = tables.cell_runs.update().filter_by(subject_id=project.schedule.id)
        db.execute(cells, {"findings": [], "verdict": "clean"})
    first = time.gmtime(project.nights[-5].created_at)
    grid, night, overview = (
        site.page(project.urls[n]) for n in ("schedule", "night", "repository")
    )
    assert list(standing(grid).values()).count("regressed") == 3
    assert grid.text.count(time.strftime("regressed since %b %d", first)) == 3
    assert grid.values("a", "href").count(project.regression.url) == 3 + 1
    for page in (night, overview):
        assert project.regression.url in page.values("a", "href")
        assert time.strftime("#40 · since %Y-%m-%d · 3 cells", first) in page.text
    assert "banner good" not in night.values("section", "class")
    assert overview.text.count("1 open regression") == 1 + 5
    assert "still open" not in site.page(f"runs/{project.nights[-6].id}").text


def test_accepting_takes_the_red_from_a_cell_that_has_not_run_since(site):
    project = Project(site, "kernels/accepted", nights=1)
    with site.database.write() as db:
        cells = tables.cell_runs.update().filter_by(subject_id=project.schedule.id)
        wrong = [each["cell"] for each in project.regression.cells.values()]
        db.execute(cells.where(tables.cell_runs.c.cell.in_(wrong)), {"verdict": "regressed"})
        rows.regressions.change(db, project.regression, state=RegressionState.ACCEPTED, cells={})
    words = standing(site.page(project.urls["schedule"]))
    assert {words[cell] for cell in wrong} == {"earlier findings remain"}


def test_neither_a_broken_night_nor_a_mistake_in_the_config_looks_like_health(nights, index):
    index("3.4.0", "3.8.0")
    config = NO_BISECT + "  matrix: {compiler: [3.4.0, latest]}\n"
    repo = nights.begin(config)
    nights.hub.wait_for(lambda: any(each.public_at for each in nights.bot.rows("repositories")))
    (schedule,) = (each for each in nights.bot.rows("subjects") if each.kind == "schedule")

    def pages():
        with nights.bot.service.database.write() as db:  # the clock has outrun the resync
            db.execute(tables.repositories.update(), {"public_at": time.time()})
        paths = (f"schedules/{schedule.id}", f"repositories/{schedule.repository_id}")
        return [Page(get(f"{nights.bot.url}/pages/{path}")[1]).text for path in paths]

    nights.night()
    nights.night("old-kernel")
    issue = nights.issue
    assert "| ✅ | ❌ (3.8.0) |" in issue.body
    nights.night("broken")
    grid, overview = pages()
    assert "regressed since Mar 23" in grid and f"#{issue.number} · since 2027-03-23" in overview
    assert "| ⚠️ no answer | ❌ |" in issue.body

    nights.night("old-kernel again")
    repo.push({CONFIG_PATH: config + "  matrx: {}"})
    nights.night()
    grid, overview = pages()
    assert "unknown key matrx" in grid and "stopped: the config has mistakes" in overview
    cells = grid.partition("Run by run")[0]
    assert "clean" not in cells and "stopped" in cells and "regressed since Mar 23" in cells
    assert "`nightly` is stopped" in issue.body

    repo.push({CONFIG_PATH: config})
    nights.night()
    assert "stopped" not in " ".join([*pages(), issue.body]).lower()
