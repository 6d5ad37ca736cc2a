"""How fast the bot answers webhooks while its loop works, and how soon a comment follows a job.

    python -m benchmarks.service [--seconds 20] [--rate 200] [--database-url URL]

The bot is a real `passblame serve` with its default pace. GitHub is stood in for on loopback,
and shares the machine's cores with the bot and the sender at equal priority.
"""

import asyncio
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import aiohttp
import click

from tests.github_standin import StandIn
from tests.service.bots import BotProcess, variables
from tests.service.gpus import Gpus
from tests.service.world import FILES, MISCOMPILE

PULLS, COMMENTS = 100, 20


async def _send(url, requests, rate, count):
    """On a fixed schedule and timed from it, so that a stall counts against all that it delays."""
    connector = aiohttp.TCPConnector(force_close=True, limit=0)  # as GitHub: a connection each
    async with aiohttp.ClientSession(connector=connector) as session:

        async def one(number, due):
            headers, body = requests[number % len(requests)]
            headers = headers | {"X-GitHub-Delivery": f"{began}-{number}"}
            async with session.post(url, data=body, headers=headers) as reply:
                await reply.read()
                return reply.status, time.perf_counter() - due

        began, sent = time.perf_counter(), []
        for number in range(count):
            due = began + number / rate
            await asyncio.sleep(due - time.perf_counter())
            sent.append(asyncio.create_task(one(number, due)))
        return await asyncio.gather(*sent)


def send(*arguments):
    return asyncio.run(_send(*arguments))


def spread(seconds):
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[98]
    figures = {"median": statistics.median(seconds), "p99": p99, "worst": max(seconds)}
    return ", ".join(f"{name} {value * 1000:.1f} ms" for name, value in figures.items())


def webhooks(hub, repo, bot, seconds, rate):
    gpus = Gpus(hub)
    gpus.automatic()
    hub.hooks.hold = True
    pulls = [repo.open_pull(MISCOMPILE) for _ in range(PULLS)]
    requests = [each.request() for each in hub.hooks.take() if each.event == "pull_request"]
    hub.hooks.hold = False
    # The sender has a process of its own, or it would time the stand-in's hold on the GIL.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()  # starts it
        before = len(hub.requests)
        answers = pool.submit(send, f"{bot.url}/webhook", requests, rate, seconds * rate).result()
        made, commented = len(hub.requests) - before, sum(bool(pull.comments) for pull in pulls)
        unsigned = [({}, body) for _, body in requests]
        hub.wait_for(lambda: all(pull.check and pull.check.conclusion for pull in pulls), 300)
        floor = pool.submit(send, f"{bot.url}/webhook", unsigned, rate, 3 * rate).result()
    stored = sum(status == 202 for status, _ in answers)
    print(f"{len(answers)} webhooks of {len(requests[0][1]) >> 10} KiB at {rate} a second")
    print(f"  {stored} stored: {spread([took for _, took in answers])}")
    print(f"  meanwhile the loop made {made} requests and commented on {commented} of {PULLS} PRs")
    print(f"  the floor here (401s from the idle bot): {spread([took for _, took in floor])}")


def comments(hub, repo):
    gpus, waits = Gpus(hub), []
    gpus.automatic(False)
    for _ in range(COMMENTS):
        pull = repo.open_pull(MISCOMPILE)
        run = gpus.wait_for("head", pull.head_sha)
        time.sleep(0.3)
        gpus.finish(run)
        (comment,) = hub.wait_for(lambda pull=pull: pull.comments)
        waits.append(comment.created_at - run.ended_at)
    print(f"From a finished job to its comment, {COMMENTS} times: {spread(waits)}")


@click.command(help=__doc__)
@click.option("--seconds", default=20)
@click.option("--rate", default=200)
@click.option("--database-url", default="", help="An empty PostgreSQL database; default: SQLite.")
def main(seconds, rate, database_url):
    with tempfile.TemporaryDirectory() as name, StandIn(Path(name, "github")) as hub:
        repo = hub.create_repo("kernels/attention", FILES, workflow=True)
        pace = {"poll_seconds": "", "resync_seconds": "", "database_url": database_url}
        with BotProcess(variables(hub, Path(name, "data"), **pace), Path(name, "log")) as bot:
            hub.wait_for(lambda: bot.listening)
            hub.hooks.url = f"{bot.url}/webhook"
            webhooks(hub, repo, bot, seconds, rate)
            comments(hub, repo)
            assert not bot.errors, bot.errors


if __name__ == "__main__":
    main()
