"""The routes, as GitHub and an operator's monitoring meet them."""

import http.client
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from passblame.github.events import MAX_PAYLOAD_BYTES
from tests.github_standin.hooks import Delivery
from tests.service.bots import BotProcess, get, variables
from tests.service.world import CLEAN, MISCOMPILE, concluded


@pytest.fixture
def opened(hub, repo, bot):
    """A pull request, and its webhook, not yet sent."""
    hub.hooks.hold = True
    pull = repo.open_pull(CLEAN)
    hub.hooks.hold = False
    return pull, hub.hooks.last("pull_request")


def post(bot, headers, body):
    connection = http.client.HTTPConnection(bot.url.removeprefix("http://"))
    connection.request("POST", "/webhook", body, headers)
    return connection.getresponse().status


def test_a_bad_signature_gets_401_and_starts_nothing(hub, bot, opened):
    _, delivery = opened
    headers, body = delivery.request()
    assert delivery.send(secret="another") == 401
    assert post(bot, headers, body + b" ") == 401
    assert post(bot, headers | {"X-Hub-Signature-256": "sha256=\xe9"}, body) == 401
    assert post(bot, {"X-GitHub-Event": "pull_request"}, body) == 401
    bot.settle()
    assert not hub.runs
    assert delivery.send() == 202  # the forgeries did not use up its id


def test_a_repeated_delivery_starts_nothing(hub, bot, opened):
    pull, delivery = opened
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: delivery.send(), range(8)))
    assert statuses == [200] * 7 + [202]
    concluded(pull).rerun()
    hub.wait_for(lambda: len(pull.checks) == 2 and pull.check.conclusion)
    assert hub.hooks.last("check_run").send() == 200
    bot.settle()
    assert len(pull.checks) == 2


def test_a_form_and_the_largest_payload_are_taken(hub, bot, opened):
    pull, delivery = opened
    assert Delivery(hub.hooks, delivery.event, delivery.payload).send(form=True) == 202
    concluded(pull)
    delivery.payload["padding"] = ""
    delivery.payload["padding"] = "x" * (MAX_PAYLOAD_BYTES - len(delivery.request()[1]))
    assert delivery.send() == 202
    too_long = {"Content-Length": str(MAX_PAYLOAD_BYTES + 1)}
    assert post(bot, delivery.request()[0] | too_long, b"") == 413


def test_odd_payloads_get_a_clear_answer(hub, bot, opened):
    _, delivery = opened
    assert hub.ping().statuses == [200]
    assert Delivery(hub.hooks, "star", {}).send() == 200
    for payload in ({}, [], {**delivery.payload, "pull_request": {"number": "one"}}):
        assert Delivery(hub.hooks, "pull_request", payload).send() == 400


def test_health_and_metrics(repo, bot):
    assert get(f"{bot.url}/healthz")[:2] == (200, b"ok\n")
    concluded(repo.open_pull(MISCOMPILE))
    bot.settle()
    families = text_string_to_metric_families(get(f"{bot.url}/metrics")[1].decode())
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert values["passblame_runs_total", "regressed"] == 1
    assert values["passblame_attempts_total", "done"] == 2
    assert values["passblame_jobs", "running"] == 0
    assert values["passblame_webhooks_total", "stored"] >= 1


def test_serve_logs_run_ids_and_ends_cleanly(hub, repo, gpus, tmp_path):
    log = tmp_path / "log"
    with BotProcess(variables(hub, tmp_path / "data"), log) as bot:
        hub.wait_for(lambda: bot.listening)
        hub.hooks.url = f"{bot.url}/webhook"
        concluded(repo.open_pull(MISCOMPILE))
        bot.process.send_signal(signal.SIGTERM)
        assert bot.process.wait(30) == 0
    text = log.read_text()
    assert "msg=verdict repository=kernels/attention pull=1 run=1 verdict=regressed" in text
    assert all("run=1" in line for line in text.splitlines() if 'msg="job ' in line)
    assert all(line.startswith("time=") for line in text.splitlines()) and not bot.errors
    assert hub.hooks.secret not in text and not any(token in text for token in hub.tokens)


def test_serve_says_what_it_lacks(tmp_path):
    command = [sys.executable, "-m", "passblame", "serve"]
    environment = {"PASSBLAME_GITHUB_URL": "http://127.0.0.1:9"}
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "PASSBLAME_WEBHOOK_SECRET" in done.stderr and "PASSBLAME_GITHUB_TOKEN" in done.stderr
    assert not list(tmp_path.iterdir())
