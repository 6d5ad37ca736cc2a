"""How many requests the bot spends, counted as GitHub counts them: all but a 304.

    python -m benchmarks.rate_limit waiting [--pulls 200] [--repositories 50] [--hours 2]
    python -m benchmarks.rate_limit matrix [--cells 256]

The bot is an App at its default pace, against the stand-in on loopback, where an ETag lasts only as
long as its token. The clock is not the real one: it stands while the bot works, then jumps 30 s.
All repositories have one owner, whose runners take the oldest run and need ten minutes for it.
"""

import re
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import click
import time_machine

from passblame.store.tables import tasks
from tests.github_standin import StandIn
from tests.service.bots import Bot, variables
from tests.service.gpus import Gpus
from tests.service.world import CLEAN, CONFIG_PATH, FILES, cells

STEP_SECONDS, JOB_SECONDS = 30, 600


class World:
    def __init__(self, hub, bot, clock, runners):
        self.hub, self.bot, self.clock = hub, bot, clock
        self.gpus, self.runners = Gpus(hub), runners

    def step(self):
        for run in self.hub.runs:
            if run.status == "in_progress" and time.time() > run.picked_up_at + JOB_SECONDS:
                self.gpus.finish(run)
        runs = self.hub.runs
        idle = self.runners - sum(run.status == "in_progress" for run in runs)
        for run in [run for run in runs if run.status == "queued"][:idle]:
            run.pick_up()
        self.clock.shift(STEP_SECONDS)
        self.settle()

    def settle(self):
        self.hub.hooks.flush()
        self.bot.service.news.set()
        while self.busy():
            assert not self.hub.errors, self.hub.errors
            time.sleep(0.1)

    def busy(self):
        due = tasks.c.fence.is_not(None) | (tasks.c.due_at <= time.time())
        with self.bot.service.database.read() as db:
            return db.execute(tasks.select().where(due).limit(1)).first()

    def report(self, what):
        """Of the requests since the last report."""
        counted, sent = self.hub.counted, self.hub.requests
        print(f"{what}: {len(counted):,} counted of {len(sent):,} sent")
        routes = (re.sub(r"^/repos/[^/]+/[^/]+|[0-9a-f]{40}|\d+", "*", path) for _, path in counted)
        for route, count in Counter(routes).most_common(6):
            print(f"  {count:6,} {route}")
        counted.clear(), sent.clear()


@contextmanager
def world(repositories, files, runners):
    with (
        time_machine.travel(time.time(), tick=False) as clock,
        tempfile.TemporaryDirectory() as name,
        StandIn(Path(name, "github")) as hub,
    ):
        for number in range(repositories):
            hub.create_repo(f"kernels/repository-{number}", files, workflow=True)
        bot = Bot(hub, variables(hub, Path(name, "data"), poll_seconds="", resync_seconds=""))
        try:
            yield World(hub, bot, clock, runners)
        finally:
            bot.stop()


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--pulls", default=200)
@click.option("--repositories", default=50)
@click.option("--runners", default=4)
@click.option("--hours", default=2)
def waiting(pulls, repositories, runners, hours):
    """Pull requests are opened at once, and wait for a few runners."""
    with world(repositories, FILES, runners) as it:
        repos = [*it.hub.repos.values()]
        opened = [repos[number % repositories].open_pull(CLEAN) for number in range(pulls)]
        it.settle()
        it.report(f"Opening {pulls} pull requests in {repositories} repositories")
        for hour in range(1, hours + 1):
            end = time.time() + 3600
            while time.time() < end:
                it.step()
            checks = Counter(pull.check.conclusion or "waiting" for pull in opened)
            it.report(f"Hour {hour}, ending with {dict(checks)}")
        print(f"Attempts given up: {sum(bool(each.error) for each in it.bot.rows('attempts'))}")


@main.command()
@click.option("--cells", "count", default=256)
@click.option("--runners", default=128)
def matrix(count, runners):
    """One pull request, from its opening to its verdict."""
    with world(1, FILES | {CONFIG_PATH: cells(count)}, runners) as it:
        (repo,) = it.hub.repos.values()
        pull, began = repo.open_pull(CLEAN), time.time()
        it.settle()
        while not (pull.check and pull.check.conclusion):
            it.step()
        minutes = (time.time() - began) / 60
        it.report(f"{count} cells, {pull.check.conclusion} after {minutes:.0f} min")


if __name__ == "__main__":
    main()
