"""Events from the stand-in's payloads, which are held to GitHub's schemas here."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.github import events
from passblame.github.events import BadPayload, parse_event, signature_is_valid
from passblame.github.model import CheckState, CheckStatus, Conclusion
from tests.github_standin import StandIn
from tests.github_standin.runs import Run

NAME = "kernels/attention"


@pytest.fixture
def hub(checked_hub):
    return checked_hub


@pytest.fixture
def repo(hub):
    repo = hub.create_repo(NAME, workflow=True)
    hub.hooks.take()
    return repo


def heard(hub):
    """The events since the last call. Both encodings must agree."""
    deliveries = hub.hooks.take()
    plain, form = (
        [parse_event(item.event, item.request(form=form)[1]) for item in deliveries]
        for form in (False, True)
    )
    assert plain == form
    return [event for event in plain if event]


def test_the_signature_of_githubs_documented_example():
    header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert signature_is_valid("It's a Secret to Everybody", b"Hello, World!", header)
    assert not signature_is_valid("It's a Secret to Everybody", b"Hello, World?", header)
    assert not signature_is_valid("another", b"Hello, World!", header)


@pytest.mark.parametrize("header", [None, "", "sha256=", "sha256=é", "\udcff", "sha1=00"])
def test_an_odd_signature_is_just_wrong(header):
    assert not signature_is_valid("secret", b"{}", header)


def test_the_life_of_a_pull_request(hub, repo):
    pull = repo.open_pull({"a": "1"}, draft=True)
    repo.commit({"b": "1"}, branch="next")
    pull.set_draft(False), pull.label("gpu"), pull.unlabel("gpu"), pull.retarget("next")
    pull.close(), pull.reopen(), pull.push({"a": "2"}), pull.merge()

    found = heard(hub)

    assert " ".join(event.action for event in found) == (
        "opened ready_for_review labeled unlabeled edited closed reopened synchronize closed"
    )
    assert found[-1] == events.PullRequestChanged(NAME, "closed", 1, pull.head_sha)


def test_only_new_comments_on_pull_requests_are_events(hub, repo):
    pull = repo.open_pull({"a": "1"})
    hub.hooks.take()
    comment = pull.comment("/passblame run -k 'a+b & é'")
    comment.edit("/passblame cancel"), comment.delete()
    pull.comment("/passblame run", by="other[bot]")

    person, bot = (event.comment for event in heard(hub))

    assert (person.id, person.number, person.body) == (comment.id, 1, "/passblame run -k 'a+b & é'")
    assert (person.by_bot, bot.by_bot) == (False, True)
    on_issue = hub.hooks.last("issue_comment").payload
    del on_issue["issue"]["pull_request"]
    assert not parse_event("issue_comment", json.dumps(on_issue).encode()).comment.on_pull


def test_each_rerun_button(hub, repo):
    pull = repo.open_pull({"a": "1"})
    done = CheckState(CheckStatus.COMPLETED, "Clean", "", Conclusion.SUCCESS, rerun_button=True)
    hub.client(app=True).repo(NAME).checks.create(pull.head_sha, "passblame", "run-1", done)
    hub.hooks.take()
    pull.check.rerun(), pull.check.press("Re-run"), pull.check.rerun_all()
    assert heard(hub) == [
        events.RerunRequested(NAME, pull.head_sha, external_id, "maintainer")
        for external_id in ("run-1", "run-1", None)
    ]


def test_a_merge_group(hub, repo):
    group = repo.open_pull({"a": "1"}).enqueue()
    group.destroy()
    _, made, gone = heard(hub)
    assert (made.head_sha, made.base_sha, made.base_ref) == (group.head_sha, repo.head(), "main")
    assert (made.destroyed, gone.destroyed) == (False, True)


def test_a_workflow_run(hub, repo):
    with hub.acting():
        inputs = {"job": "j1", "labels": '["gpu"]'}
        run = Run(repo, ".github/workflows/passblame-job.yml", "main", "maintainer", inputs)
    run.finish()
    *_, job, last = heard(hub)
    assert job == events.WorkflowJobChanged(NAME, "completed", run.id)
    assert (last.run.id, last.run.title, last.run.completed) == (run.id, "passblame job j1", True)


def test_installations_and_ping(hub):
    hub.create_repo(NAME)
    hub.create_repo("kernels/norm").set_installed(False)
    hub.ping()
    *changes, ping = heard(hub)
    assert [(change.added, change.removed) for change in changes] == [
        ((NAME,), ()),
        (("kernels/norm",), ()),
        ((), ("kernels/norm",)),
    ]
    assert ping == events.Ping()
    assert parse_event("star", b"anything") is None


@pytest.mark.parametrize("body", [b"", b"[]", b"{}", b"\xff", b"payload=", b"[" * 100_000])
def test_a_body_that_is_no_payload(body):
    with pytest.raises(BadPayload, match="the pull_request payload"):
        parse_event("pull_request", body)


@pytest.fixture(scope="module")
def deliveries(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("github")) as hub:
        pull = hub.create_repo(NAME).open_pull({"a": "1"})
        pull.comment("text"), pull.enqueue()
        return hub.hooks.take()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data(), st.sampled_from([None, 1, 1e999, "", "x", [], [1], {}]))
def test_a_damaged_payload_is_read_or_refused(deliveries, data, damage):
    delivery = data.draw(st.sampled_from(deliveries))
    part = payload = json.loads(json.dumps(delivery.payload))
    while isinstance(part[key := data.draw(st.sampled_from(sorted(part)))], dict):
        if data.draw(st.booleans()):
            break
        part = part[key]
    part[key] = damage
    try:
        event = parse_event(delivery.event, json.dumps(payload).encode())
    except BadPayload:
        return
    assert event is None or isinstance(getattr(event, "repository", ""), str)
