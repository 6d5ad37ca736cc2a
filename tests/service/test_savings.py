"""Reuse, shards and selection through the service, with the real runner."""

import pytest

from passblame.service import ingest
from passblame.spec import from_json
from tests.cli.test_long_runs import OVER_READ, PROJECT
from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, FILES, concluded

SECONDS = 300


def with_baseline(hub, bot, config, jobs, **options):
    repo = hub.create_repo("example/ops", PROJECT, **options)
    repo.commit({CONFIG_PATH: config + "baselines: on-push\n"})
    hub.wait_for(lambda: sum(job.state.over for job in bot.rows("jobs")) == jobs, SECONDS)
    return repo


def heads(bot):
    jobs = [job for job in bot.rows("jobs") if from_json(job.spec).sides[0].name == "head"]
    return [ingest.side_of(bot.service.database, job, "head") for job in jobs]


def verdict(pull):
    return pull.hub.wait_for(lambda: pull.check and pull.check.conclusion, SECONDS)


@pytest.mark.parametrize("engine", ["local", pytest.param("actions", marks=pytest.mark.full)])
def test_head_reuses_what_its_baseline_has_shown(hub, start_bot, engine):
    hub.add_runner()
    bot, config = start_bot(), f"tests: test_b.py\nengine: {engine}\n"
    repo = with_baseline(hub, bot, config, 1, workflow=engine == "actions")
    pull = repo.open_pull({"ops.py": "# Lines have moved.\n" + PROJECT["ops.py"]})
    assert verdict(pull) == "success", [run.log for run in hub.runs]
    assert [each.reused for each in heads(bot)[0].launches] == [True], [r.log for r in hub.runs]
    assert "1 unchanged from base" in pull.check.summary


@pytest.mark.full("runs a suite in six jobs")
def test_shards_of_a_selection_show_as_one_cell(hub, start_bot):
    bot = start_bot(local_jobs=2)
    pull = with_baseline(hub, bot, "shards: 2\nselect: true\n", 2).open_pull(OVER_READ)
    assert verdict(pull) == "failure"
    ran = sorted(test.id.partition("::")[0] for head in heads(bot) for test in head.tests)
    assert len(heads(bot)) == 2 and ran == ["test_a.py", "test_a.py", "test_b.py", "test_d.py"]
    body = hub.wait_for(lambda: pull.bot_comments)[0].body
    assert "Left out: 1 test" in body and "2 faulty" in body and "| Cell" not in body


def test_a_lost_shard_is_never_clean(hub, gpus, start_bot):
    config = {CONFIG_PATH: CONFIG + "shards: 2\nselect: true\n"}
    repo = hub.create_repo("kernels/attention", FILES | config, workflow=True)
    gpus.automatic(False)
    start_bot()
    pull = repo.open_pull(CLEAN)
    lost = gpus.wait_for("head", count=2)
    gpus.wait_for("base", count=2)
    assert {run.spec.shard for run in gpus.runs("head")} == {
        r.spec.shard for r in gpus.runs("base")
    }
    for run in gpus.runs():
        run.finish({"results.jsonl": b"damaged"}) if run is lost else gpus.finish(run)
    assert concluded(pull).conclusion == "action_required"
    assert "in shard" in pull.check.summary
