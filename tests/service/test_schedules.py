"""When schedules fire, and what goes before them."""

from datetime import UTC, datetime

from passblame.service.schedules import firing
from tests.service.gpus import KERNEL
from tests.service.nights import DAY, NIGHTLY, NO_BISECT
from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, concluded


def test_it_fires_at_its_time_and_only_if_something_has_changed(nights, gpus):
    repo = nights.begin()
    nights.night(days=13 / 24)  # 02:00 in Berlin
    assert not gpus.runs()
    first = nights.night(days=1 / 24)
    nights.night()
    assert len(gpus.runs()) == 1
    second = nights.night("ok tidied")
    assert [run.spec.sides[0].commit for run in gpus.runs()] == [first, second]
    checks = [(each.name, each.head_sha, each.conclusion) for each in repo.checks.values()]
    assert checks == [("passblame / nightly", sha, "success") for sha in (first, second)]


def test_after_downtime_it_fires_once(nights, gpus, clock):
    nights.begin(NIGHTLY.replace("30 2 * * *", "'@hourly'"), {KERNEL: "broken"})
    nights.bot.stop()
    clock.shift(5 * DAY)
    nights.bot.start()
    nights.settle()
    assert len(gpus.runs()) == 1  # though a cell that broke is run at every chance


def test_two_replicas_fire_once(nights, gpus, start_bot, database_url):
    nights.begin(NO_BISECT, database_url=database_url)
    other = start_bot(**nights.settings)
    assert other.service.replica.id != nights.bot.service.replica.id
    commits = [nights.night(kernel) for kernel in ("ok 1", "miscompile", "miscompile 2")]
    assert [run.spec.sides[0].commit for run in gpus.runs()] == commits
    assert nights.issue.open
    nights.repo.push({KERNEL: "ok"})  # the resync prunes
    nights.night()
    assert not nights.issue.open


def test_a_new_release_runs_only_the_cells_that_follow_it(nights, gpus, index):
    index("3.4.0", "3.5.1")
    nights.begin(NIGHTLY + "  matrix: {compiler: [3.4.0, latest], shards: 2}")
    nights.night()
    index("3.9.0")
    nights.night()
    ran = [(run.spec.sides[0].recipe.packages[0], run.spec.pytest_args[1]) for run in gpus.runs()]
    shards = ["--passblame-shard=1/2", "--passblame-shard=2/2"]
    assert sorted(ran) == [(f"triton=={v}", s) for v in ("3.4.0", "3.5.1", "3.9.0") for s in shards]


def test_an_index_that_gives_no_answer_breaks_only_the_cells_that_need_it(nights, monkeypatch):
    monkeypatch.setattr(firing, "INDEX_FAILURES", 1)
    nights.begin(NIGHTLY + "  matrix: {compiler: [3.4.0, latest]}")
    nights.night()
    broken = [each.broken for each in nights.bot.rows("cell_runs")]
    assert broken == [None, "the package index has no release of triton"]


def test_a_push_brings_a_new_time_and_takes_a_schedule_away(nights, gpus):
    repo = nights.begin()
    repo.push({CONFIG_PATH: NIGHTLY.replace("30 2 * * *", "0 14 * * *")})
    nights.settle()
    (schedule,) = nights.bot.rows("subjects")
    assert schedule.details["next_at"] == datetime(2027, 3, 21, 13, tzinfo=UTC).timestamp()
    repo.push({CONFIG_PATH: CONFIG})
    nights.settle()
    nights.night()
    assert not gpus.runs()


def test_pull_requests_go_first(nights, gpus, hub, clock):
    repo = nights.begin(NIGHTLY + "  matrix: {shards: 3}")
    gpus.automatic(False)
    clock.shift(DAY)
    first = gpus.wait_for("head")
    pull = repo.open_pull(CLEAN)
    own = [gpus.wait_for("base"), gpus.wait_for("head", pull.head_sha)]
    gpus.finish(first)
    hub.wait_for(lambda: any(job.state == "done" for job in nights.bot.rows("jobs")))
    nights.bot.settle()
    assert len(hub.runs) == 3  # two shards are still held back
    gpus.automatic()
    for run in own:
        gpus.finish(run)
    assert concluded(pull).conclusion == "success"
    nights.settle()
    assert len(hub.runs) == 5


def test_a_push_makes_the_baseline_that_the_next_pull_request_uses(nights, gpus):
    repo = nights.begin(CONFIG + "baselines: on-push\n")
    pushed = repo.push({KERNEL: "ok again"})
    gpus.wait_for("base", pushed)
    assert concluded(repo.open_pull(CLEAN)).conclusion == "success"
    assert len(gpus.runs("base", pushed)) == 1


def test_a_schedule_that_keeps_breaking_gets_an_issue_until_it_works(nights):
    repo = nights.begin()
    nights.night("broken")
    nights.night()
    assert not repo.bot_issues
    nights.night()
    assert nights.issue.title == "The passblame schedule nightly keeps breaking"
    assert "the install command failed" in nights.issue.body
    nights.night("ok")
    assert not nights.issue.open

    repo.push({CONFIG_PATH: NIGHTLY + "  matrx: {}"})
    nights.night()
    assert nights.issue.open
    assert "line 7: unknown key `matrx`" in nights.issue.body
    assert len(nights.said) == 2


def test_history_outlives_runs_and_the_next_night_keeps_its_base(nights, gpus):
    repo = nights.begin(NO_BISECT, retention_days=3)
    for kernel in ("ok 1", "ok 2", "broken"):
        nights.night(kernel)
    nights.night("broken still", days=10)
    repo.push({KERNEL: "miscompile"})  # the resync prunes
    nights.settle()
    assert len(nights.bot.rows("runs")) == 1
    nights.night()
    assert len(nights.bot.rows("cell_runs")) == 5
    assert nights.issue.open
