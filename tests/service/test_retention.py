"""What is deleted when it is old."""

import sqlalchemy as sa

from passblame.store import retention, tables
from tests.service.gpus import KERNEL
from tests.service.world import CLEAN, MISCOMPILE, becomes, concluded, finding_in


def prune(bot, days):
    bot.hub.wait_for(lambda: not bot.rows("tasks", kind="job"))
    bot.settle()
    with bot.service.database.write(1) as db:
        retention.prune(db, 1, days)
        return set(db.scalars(sa.select(tables.files.c.job_id)))


def test_old_runs_go_but_an_open_pull_request_keeps_its_verdict(repo, gpus, bot):
    closed, pull = repo.open_pull(CLEAN), repo.open_pull({KERNEL: "crash"})
    concluded(closed), concluded(pull)
    closed.close()
    pull.push(MISCOMPILE)
    concluded(pull)
    assert len(prune(bot, days=1)) == 4
    assert len(prune(bot, days=0)) == 2
    assert [subject.key for subject in bot.rows("subjects")] == ["2", pull.head_sha]
    assert [run.head_commit for run in bot.rows("runs")] == [pull.head_sha]

    pull.comment(f"/passblame accept {finding_in(pull.comments[0])} known")
    becomes(pull, "success")
    pull.close()
    assert prune(bot, days=0) == set()
    assert not bot.rows("posts") and not bot.rows("attempts")
    concluded(repo.open_pull(CLEAN))
    assert len(gpus.runs("base")) == 2
