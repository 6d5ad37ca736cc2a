"""A benchmark's numbers from night to night. A commit's `kernel.txt` holds its true time."""

import random
import time
from dataclasses import replace

import pytest

from passblame.store import history, tables
from passblame_runner.records import PAIRING, TIMING, Better, End, Measurement, to_line
from tests.pairing.samples import call, changed, pair, part, timing
from tests.results.samples import environment, jsonl, launch, section
from tests.service.bots import get
from tests.service.gpus import KERNEL, Gpus
from tests.service.nights import NIGHTLY, NO_BISECT
from tests.service.world import CONFIG_PATH, answer, finding_in
from tests.web.pages.markup import Page

COMMAND = "command: ./bench\nresults: out.json"


class Benchmarks(Gpus):
    def __init__(self, hub):
        super().__init__(hub)
        self.noise, self.gpu, self.hiccup = random.Random(7), "H100", 1.0

    def finish(self, run):
        spec, lines = run.spec, []
        turns = range(1, spec.rounds + 1) if spec.rounds > 1 else [0]
        for side in spec.sides:
            time = float(self.hub.repos[spec.repository].git.read(side.commit, KERNEL).split()[0])
            time *= self.hiccup if spec.rounds == 1 else 1
            row = Measurement("", 0, "ms", Better.LOWER, "attention", gpu=self.gpu, method="events")
            rows = [
                replace(
                    row,
                    series=f"attention/{size}",
                    value=size * time * self.noise.gauss(1, 0.002),
                    round=turn,
                )
                for size in (1, 2)
                for turn in turns
            ]
            lines += [
                environment(side.name, tool="nvbench"),
                *rows,
                End(0, 0, measurements=len(rows)),
            ]
        run.finish({"results.jsonl": "".join(map(to_line, lines)).encode()})


@pytest.fixture
def gpus(hub):
    gpus = Benchmarks(hub)
    gpus.automatic()
    return gpus


def begin(nights, config, **settings):
    repo = nights.begin(config.replace("tests: tests", COMMAND), {KERNEL: "1.0"}, **settings)
    nights.night()
    nights.night("1.0 tidied")
    return repo


def test_a_suspect_that_is_no_slower_beside_its_base_opens_nothing(nights, gpus):
    repo = begin(nights, NIGHTLY)
    gpus.hiccup = 1.5
    nights.night("1.0 noisy night")
    (again,) = gpus.runs(kind="retry")
    assert (len(again.spec.sides), again.spec.rounds > 1, repo.bot_issues) == (2, True, [])


def test_a_slowdown_is_bisected_and_stays_open_until_it_is_back(nights):
    repo = begin(nights, NIGHTLY)
    fault = repo.commit({KERNEL: "1.5"})
    nights.night("1.5 tidied")
    assert f"Bisected to commit `{fault[:7]}`" in nights.issue.body
    nights.night("1.4 a little better")
    assert nights.issue.open
    nights.night("1.02")
    assert not nights.issue.open


def test_a_dead_row_is_bisected_and_stays_open_until_it_is_back(nights):
    repo = begin(nights, NIGHTLY)
    fault = repo.commit({KERNEL: "0.0"})
    nights.night("0.0 tidied")
    assert "no longer measured" in nights.issue.title
    assert f"Bisected to commit `{fault[:7]}`" in nights.issue.body
    nights.night("0.0 still")
    assert nights.issue.open
    nights.night("1.0 mended")
    assert not nights.issue.open


def test_accept_makes_the_new_level_the_normal_one(nights, database_url):
    begin(nights, NIGHTLY, database_url=database_url)
    nights.night("1.5")
    answer(nights.issue, f"/passblame accept {finding_in(nights.issue)} it is more exact now")
    nights.night("1.5 tidied")
    assert not nights.issue.open
    with nights.bot.service.database.read() as db:
        last = nights.bot.rows("cell_runs")[-1]
        values = history.values_before(db, last.subject_id, last.cell, last.run_id)
    assert [pytest.approx([size * 1.5e-3] * 3, rel=0.02) for size in (1, 2)] == [*values.values()]
    nights.night("2.5")
    assert nights.issue.open


def test_another_gpu_is_another_series(nights, gpus):
    repo = begin(nights, NO_BISECT)
    gpus.gpu, gpus.hiccup = "A100", 2.0
    nights.night("1.0 elsewhere")
    assert not repo.bot_issues
    assert sorted(each.gpu for each in nights.bot.rows("series")) == ["A100"] * 2 + ["H100"] * 2
    assert len(nights.bot.rows("points")) == 6


@pytest.mark.full("a month of nights")
def test_a_slow_drift_is_confirmed_against_an_old_commit_and_not_bisected(nights):
    begin(nights, NIGHTLY)
    for day in range(10):
        nights.night(f"1.0 day {day}")
    for day in range(1, 21):
        nights.night(str(1.01**day))
    assert "It crept in over several runs" in nights.issue.body
    assert (nights.issue.open, nights.said) == (True, [])


class Binaries(Gpus):
    """A commit's `kernel.txt` holds its kernel's time, and how many bytes it spills."""

    def finish(self, run):
        spec, sides, times = run.spec, [], []
        for side in spec.sides:
            text = self.hub.repos[spec.repository].git.read(side.commit, KERNEL)
            time, spilled = map(float, text.split()[:2])
            resources = replace(changed(spilled=int(spilled)), binary=f"{time} {spilled}")
            times.append(time)
            sides.append(section(launch(resources=resources), side=side.name, **self.environment))
        content = jsonl(*sides)
        if spec.kind == "pair":
            timed = {"timing": timing(times[1] / times[0])} if spec.profile and times[1:] else {}
            records = (environment(PAIRING), pair(**timed), End(0, 0, pairs=1))
            content += "".join(map(to_line, records)).encode()
        if spec.profile:
            alone = call(alone_us=80 * times[0])
            whole = call(part(head=80 * times[1] / times[0])) if times[1:] else alone
            records = (environment(TIMING), whole, End(0, 0, timed=1))
            content += "".join(map(to_line, records)).encode()
        run.finish({"results.jsonl": content})


@pytest.mark.parametrize(
    ("setting", "kernels", "title"),
    [
        ("", ["1 0", "1 400", "1 300", "1 0"], "spills"),
        pytest.param(
            "  profile: true",
            ["1.0 0", "1.5 0", "1.4 0", "1.02 0"],
            "pool is 50.0% slower",
            marks=pytest.mark.full("a second job each night"),
        ),
    ],
)
def test_a_kernels_loss_is_followed_past_the_night_that_brought_it(nights, setting, kernels, title):
    binaries = Binaries(nights.hub)
    binaries.environment = {"device": "cuda", "gpu": "H100"}
    binaries.automatic()
    repo = nights.begin(NIGHTLY + setting)
    commits, states = [], []
    for kernel in kernels:
        commits.append(nights.night(kernel))
        states.append([issue.open for issue in repo.bot_issues])
    assert states == [[], [True], [True], [False]]
    assert f"Bisected to commit `{commits[1][:7]}`" in nights.issue.body
    assert title in nights.issue.title


@pytest.mark.full("waits for many turns")
@pytest.mark.parametrize("lost", [2, 4])
def test_a_slowdown_that_cannot_be_measured_again_does_not_become_normal(hub, nights, gpus, lost):
    repo = begin(nights, NO_BISECT)
    hub.on_dispatch = lambda run: (
        run.fail("Run the job") if run.spec.kind == "retry" else gpus.finish(run)
    )
    for night in range(lost):
        nights.night(f"1.5 on night {night}")
    gpus.automatic()
    nights.night("1.5 and the runners are well again")
    assert [each.state for each in nights.bot.rows("regressions")] == ["open"]
    assert sum(issue.open for issue in repo.bot_issues) == 1


BENCHMARKED = NO_BISECT.replace("tests: tests", COMMAND)


def grid(nights):
    (schedule,) = nights.bot.rows("subjects", kind="schedule", key="nightly")
    with nights.bot.service.database.write() as db:  # the clock has outrun the resync
        db.execute(tables.repositories.update(), {"public_at": time.time()})
    text = Page(get(f"{nights.bot.url}/pages/schedules/{schedule.id}")[1]).text
    return text.partition("Run by run")[0]


@pytest.mark.full("waits for many turns")
@pytest.mark.parametrize("slip", ["one 404", "deleted", "misspelt name", "for a night"])
def test_a_slowdown_outlasts_its_schedules_absence(hub, nights, slip):
    repo = begin(nights, NO_BISECT)
    nights.night("1.5")
    assert nights.issue.open and "regressed since" in grid(nights)

    if slip == "one 404":
        hub.faults.next("GET", "contents/.github/passblame.yml", 404)
        repo.push({"NEWS": "which brings a resync"})
    else:
        repo.push(
            {CONFIG_PATH: None if slip == "deleted" else BENCHMARKED.replace("nightly", "nighty")}
        )
    nights.settle()
    if slip == "for a night":
        nights.night()
    assert nights.issue.open == (slip != "for a night")
    repo.push({CONFIG_PATH: BENCHMARKED})
    nights.settle()

    nights.night("1.5 and still slow")
    assert (nights.issue.open, "clean" in grid(nights)) == (True, False), grid(nights)
