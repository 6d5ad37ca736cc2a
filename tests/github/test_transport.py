import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from passblame.github.auth import AppAuth, TokenAuth
from passblame.github.client import GitHub
from passblame.github.errors import NotFound, RateLimited, Refused, Transient
from passblame.github.kept_replies import KeptReplies
from tests.github_standin import Faults, StandIn

NAME = "kernels/attention"


@pytest.fixture
def pull(hub):
    return hub.create_repo(NAME).open_pull({"a": "1"})


@pytest.mark.parametrize(
    ("fault", "error", "written"),
    [
        (502, Transient, 0),
        ("lost", Transient, 1),
        ("lost-502", Transient, 1),
        (403, Refused, 0),
        (422, Refused, 0),
        (404, NotFound, 0),
        (307, Refused, 0),
    ],
)
def test_a_write_is_sent_once_whatever_happens(hub, pull, fault, error, written):
    hub.faults.next("POST", "comments", fault)
    with pytest.raises(error, match=f"POST /repos/{NAME}/issues/1/comments"):
        hub.client().repo(NAME).comments.create(1, "text")
    assert (len(hub.requests), len(pull.comments)) == (1, written)


@pytest.mark.parametrize(
    ("fault", "seconds"), [("rate-limit", 30), ("quota", 30), ("secondary", 60)]
)
def test_a_rate_limit_says_when_to_go_on_and_nothing_is_sent_before(hub, pull, fault, seconds):
    hub.faults = Faults(retry_after=30)
    hub.faults.next("GET", "pulls", fault)
    repo, before = hub.client().repo(NAME), time.time()
    for _ in range(3):
        with pytest.raises(RateLimited) as limited:
            repo.pull(1)
        assert before + seconds - 1 <= limited.value.retry_at <= time.time() + seconds
    assert len(hub.requests) == 1


def test_one_installations_rate_limit_does_not_stop_another(hub, pull):
    hub.create_repo("compilers/tile")
    github = hub.client(app=True)
    hub.faults.next("GET", "pulls", "secondary")
    with pytest.raises(RateLimited):
        github.repo(NAME).pull(1)
    assert github.repo("compilers/tile").open_pulls() == []


def test_requests_go_on_after_a_rate_limit(hub, pull):
    hub.faults = Faults(retry_after=0)
    hub.faults.next("GET", "pulls", "rate-limit")
    repo = hub.client().repo(NAME)
    with pytest.raises(RateLimited):
        repo.pull(1)
    assert repo.pull(1).head_sha == pull.head_sha


def test_an_installations_token_is_renewed_when_old_or_revoked(hub, pull):
    def tokens_made():
        return sum(path.endswith("access_tokens") for _, path in hub.requests)

    repo = hub.client(app=True).repo(NAME)
    repo.pull(1), repo.pull(1)
    assert tokens_made() == 1
    hub.tokens.clear()
    hub.token_seconds = 60
    repo.comments.create(1, "text")
    assert (tokens_made(), len(pull.comments)) == (2, 1)
    repo.pull(1)
    assert tokens_made() == 3


def test_threads_share_a_client(hub, pull):
    for number in range(7):
        pull.repo.open_pull({"a": str(number)})
    repo, numbers = hub.client(app=True).repo(NAME), [*range(1, 9)] * 10
    with ThreadPoolExecutor(8) as threads:
        assert [found.number for found in threads.map(repo.pull, numbers)] == numbers


def test_an_enterprise_server_prefix_is_kept(hub, pull):
    github = GitHub(f"{hub.url}/api/v3", AppAuth(str(hub.app_id), hub.app_key))
    assert github.repo(NAME).pull(1).head_sha == pull.head_sha


def test_credentials_are_read_as_people_save_them(hub):
    key = "\ufeff" + hub.app_key.replace("\n", "\r\n")
    assert GitHub(hub.url, AppAuth(str(hub.app_id), key)).login() == "passblame[bot]"
    assert GitHub(hub.url, TokenAuth(f"{hub.token}\r\n")).login() == hub.token_login


def test_bad_credentials_are_refused_and_never_quoted(hub):
    for auth in (TokenAuth("hunter"), TokenAuth("hunter\n2"), AppAuth("7", "hunter")):
        with pytest.raises(Refused) as refused:
            GitHub(hub.url, auth).login()
        assert "hunter" not in f"{refused.value} {auth}"
    with pytest.raises(Refused, match="401"):
        GitHub(hub.url, AppAuth("8", hub.app_key)).login()


@pytest.mark.parametrize("name", ["kernels", "kernels/..", "a/b/c", "a/b?c", "a/b\n"])
def test_a_repository_name_cannot_leave_its_route(hub, name):
    with pytest.raises(Refused, match="not a repository name"):
        hub.client().repo(name)


def test_the_same_seed_gives_the_same_faults():
    def drawn(seed):
        faults = Faults(seed, errors=0.1, rate_limits=0.1, lost_replies=0.1)
        return [faults.draw("GET", "/") for _ in range(300)]

    assert drawn(1) == drawn(1) != drawn(2)
    assert set(drawn(1)) == {None, 500, 502, 503, "rate-limit", "quota", "lost", "lost-502"}


def test_a_server_that_is_down_is_named_with_the_cause(tmp_path):
    with StandIn(tmp_path) as hub:
        github = hub.client()
    with pytest.raises(Transient, match=rf"no reply from {hub.url}: \[Errno \d+\] Connection ref"):
        github.login()


def test_an_unchanged_reply_is_not_counted_and_a_changed_one_is_seen(hub, pull):
    repo = hub.client().repo(NAME)
    assert repo.pull(1) == repo.pull(1)
    assert (len(hub.requests), len(hub.counted)) == (2, 1)
    pull.push({"a": "2"})
    assert repo.pull(1).head_sha == pull.head_sha


def test_an_unchanged_page_does_not_hide_a_new_one(hub, pull):
    comments = hub.client().repo(NAME).comments
    for count in (100, 1, 0):
        for _ in range(count):
            pull.comment("text")
        assert len(comments.of_pull(1)) == len(pull.comments)


def test_the_replies_used_longest_ago_make_room():
    kept = KeptReplies(max_bytes=100)
    for key in "abc":
        kept.put(key, {}, os.urandom(20).hex())
        assert kept.get("a")
    assert kept.get("b") is None and kept.get("c")


@pytest.mark.parametrize("app", [False, True])
def test_a_renamed_repository_is_followed_and_written_to_once(hub, pull, app):
    pull.repo.rename("kernels/flash")
    repo = hub.client(app).repo(NAME)
    assert repo.info().name == "kernels/flash"
    repo.comments.create(1, "first")
    hub.faults.next("POST", "^/repositories/", "lost")
    with pytest.raises(Transient):
        repo.comments.create(1, "second")
    assert [comment.body for comment in repo.comments.of_pull(1)] == ["first", "second"]


def test_a_redirect_leads_only_to_a_repository_on_the_same_server(hub, pull, tmp_path):
    repo = hub.client().repo(NAME)
    with StandIn(tmp_path / "other") as other:
        for place in (f"{other.url}/repositories/{pull.repo.id}", f"{hub.url}/repos/{NAME}"):
            hub.moved[NAME], before = place, len(hub.requests)
            with pytest.raises(Refused, match="307"):
                repo.comments.create(1, "text")
            assert len(hub.requests) == before + 1
        assert not other.requests and not pull.comments


def test_an_app_that_was_installed_again_is_not_taken_for_a_missing_file(hub, pull):
    repo = hub.client(app=True).repo(NAME)
    repo.pull(1)
    hub.tokens.clear()
    hub.installations["kernels"] = hub.new_id()
    with pytest.raises(Transient):
        repo.file("README.md")
    assert repo.file("README.md")
