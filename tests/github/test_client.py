"""The client against the stand-in, whose replies are held to GitHub's schemas here."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from passblame.github.client import api_url
from passblame.github.errors import NotFound, Refused, TooLarge, Transient
from passblame.github.model import (
    Annotation,
    CheckState,
    CheckStatus,
    Conclusion,
    IssueState,
    Level,
    Permission,
    Reaction,
    StatusState,
)

NAME = "kernels/attention"
RUNNING = CheckState(CheckStatus.IN_PROGRESS, "Running", "1 of 2 cells")


@pytest.fixture
def hub(checked_hub):
    checked_hub.max_page_size = 2  # so that every list has pages
    return checked_hub


@pytest.fixture
def repo(hub):
    files = {"kernel.py": "def kernel(): ...\n" * 20, "words/a.md": "a", "words/more/b #.md": "b"}
    return hub.create_repo(NAME, files, private=True)


@pytest.fixture
def client(hub, repo):
    return hub.client(app=True).repo(NAME)


@pytest.mark.parametrize("app", [False, True])
def test_pull_requests_are_read_as_they_are_now(hub, repo, app):
    own = repo.open_pull({"a": "1"}, draft=True, labels=["gpu"])
    fork, orphan, closed = (repo.open_pull({"a": "2"}, fork=True) for _ in range(3))
    orphan.fork_deleted = True
    closed.close()
    own.push({"a": "3"})
    client = hub.client(app).repo(NAME)

    first, *others = client.open_pulls()

    assert first == client.pull(own.number)
    assert (first.head_sha, first.draft, first.labels) == (own.head_sha, True, ("gpu",))
    assert not first.from_fork
    assert [(pull.number, pull.from_fork) for pull in others] == [(fork.number, True), (3, True)]
    assert not client.pull(closed.number).open
    assert (client.info().default_branch, client.info().private) == ("main", True)


def test_the_merge_base_stays_when_the_target_moves_on(repo, client):
    fork_point = repo.commit({"b": "1"}, branch="release/2.x")
    pull = repo.open_pull({"a": "1"}, fork=True, base="release/2.x")
    repo.commit({"b": "2"}, branch="release/2.x")
    assert client.merge_base("release/2.x", pull.head_sha) == fork_point


def test_changed_files_hold_both_names_of_a_renamed_file(repo, client):
    moved = {"kernel.py": None, "ops/kernel.py": "def kernel(): ...\n" * 20}
    pull = repo.open_pull({**moved, "x": "1", "y": "2"})
    assert sorted(client.changed_files(pull.number)) == ["kernel.py", "ops/kernel.py", "x", "y"]


def test_files_come_from_the_default_branch(repo, client):
    repo.open_pull({"words/a.md": "from the pull request"})
    repo.commit({"empty": "", "large": b"x" * (2 << 20)})
    assert client.file("words/a.md") == b"a"
    assert client.file("empty") == b""
    assert client.file("absent") is None
    assert client.folder("words/") == {"a.md": b"a", "more/b #.md": b"b"}
    assert client.folder("absent") == client.folder("kernel.py") == {}
    with pytest.raises(TooLarge, match="over 1 MiB"):
        client.file("large")
    with pytest.raises(Refused, match="not a file"):
        client.file("words")


def test_a_merge_group_is_listed_until_it_is_destroyed(repo, client):
    group = repo.open_pull({"a": "1"}).enqueue()
    assert list(client.branches("gh-readonly-queue/").values()) == [group.head_sha]
    group.destroy()
    assert client.branches("gh-readonly-queue/") == {}


def test_permission_is_asked_of_the_api(repo, client):
    repo.roles |= {"owner": "admin", "triager": "triage"}
    logins = ["owner", "maintainer", "triager", "contributor", "other[bot]"]
    assert [client.permission(login).can_write for login in logins] == [1, 1, 0, 0, 0]
    assert client.permission("other[bot]") is Permission.NONE


@pytest.mark.parametrize("app", [False, True])
def test_our_comment_is_known_by_marker_and_author(hub, repo, app):
    pull, comments = repo.open_pull({"a": "1"}), hub.client(app).repo(NAME).comments
    for _ in range(3):
        pull.comment("<!-- mark --> pasted", by="contributor")
    comments.create(pull.number, "a reply")
    made = comments.create(pull.number, "<!-- mark --> first")

    comments.edit(made.id, "<!-- mark --> second")

    (ours,) = comments.ours(pull.number, "<!-- mark -->")
    assert (ours.id, ours.body, ours.edited) == (made.id, "<!-- mark --> second", True)
    comments.delete(made.id)
    with pytest.raises(NotFound):
        comments.edit(made.id, "third")
    with pytest.raises(Refused, match="65536"):
        comments.create(pull.number, "x" * 65_537)


def test_recent_comments_tell_of_commands_whose_webhook_was_lost(repo, client):
    first, second = repo.open_pull({"a": "1"}), repo.open_pull({"a": "2"})
    first.comment("long ago").updated_at -= 3600
    command = second.comment("/passblame run")

    (found,) = client.comments.recent(datetime.now(UTC) - timedelta(minutes=5))
    for _ in range(2):
        client.comments.react(found.id, Reaction.EYES)

    assert (found.number, found.author, found.by_bot) == (second.number, "maintainer", False)
    assert command.reactions == ["eyes"]


def test_a_status_is_cut_to_what_github_takes(hub, repo):
    pull, client = repo.open_pull({"a": "1"}), hub.client().repo(NAME)
    client.checks.set_status(pull.head_sha, "passblame", StatusState.FAILURE, "🔥 é" * 100)
    assert pull.status["state"] == "failure"
    assert pull.status["description"].startswith("é é") and pull.status["description"][-1] == "…"


def test_a_check_whose_creation_was_uncertain_is_found(hub, repo, client):
    sha = repo.open_pull({"a": "1"}).head_sha
    hub.faults.next("POST", "check-runs", "lost")
    with pytest.raises(Transient):
        client.checks.create(sha, "passblame", "run-1", RUNNING)
    for later in ("run-2", "run-3"):
        client.checks.create(sha, "passblame", later, RUNNING)

    assert client.checks.find(sha, "passblame", "run-1").id == min(repo.checks)
    assert client.checks.find(sha, "passblame", "run-4") is None


def test_annotations_are_never_doubled(hub, repo, client):
    hub.max_page_size = 100
    pull = repo.open_pull({"a": "1"})
    notes = [Annotation("kernel.py", n, Level.FAILURE, "é" * 300, f" {n}\n") for n in range(120)]
    done = CheckState(
        CheckStatus.COMPLETED, "1 miscompile", "é" * 70_000, Conclusion.FAILURE, (*notes, *notes)
    )
    check = client.checks.create(pull.head_sha, "passblame", "run-1", RUNNING)
    hub.faults.next("PATCH", "check-runs", "lost-502")
    with pytest.raises(Transient):
        client.checks.update(check.id, done)
    assert len(pull.check.annotations) == 50

    client.checks.update(check.id, done)
    client.checks.update(check.id, done)

    assert [note["message"] for note in pull.check.annotations] == [str(n) for n in range(120)]
    assert pull.check.conclusion == "failure"
    client.checks.create(pull.head_sha, "passblame", "run-2", done)
    assert len(pull.check.annotations) == 120


def test_a_token_cannot_make_check_runs(hub, repo):
    with pytest.raises(Refused, match="403 You must authenticate via a GitHub App"):
        hub.client().repo(NAME).checks.create(repo.head(), "passblame", "run-1", RUNNING)


def test_an_app_works_across_installations(hub, repo):
    for name in ("kernels/norm", "kernels/scan", "compilers/tile"):
        hub.create_repo(name, private=True)
    hub.create_repo("others/private", private=True, installed=False)
    github = hub.client(app=True)

    served = {i.account: github.repositories(i.id) for i in github.installations()}

    assert served == {
        "kernels": [NAME, "kernels/norm", "kernels/scan"],
        "compilers": ["compilers/tile"],
    }
    assert all(github.repo(name).file("README.md") for name in ("kernels/norm", "compilers/tile"))
    assert sum(path.endswith("access_tokens") for _, path in hub.requests) == 2
    with pytest.raises(NotFound, match="not installed on others/private"):
        github.repo("others/private").info()
    assert hub.client().installations() == []


def test_git_credentials_only_fetch_and_are_not_kept(hub, repo, client, tmp_path):
    remote = client.git_remote()
    clone = ["git", "clone", "--quiet", remote.url, tmp_path / "clone"]
    environment = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}

    assert subprocess.run(clone, env=environment, capture_output=True).returncode != 0
    subprocess.run(clone, env=environment | remote.environment, check=True)

    assert "Authorization" not in (tmp_path / "clone/.git/config").read_text() + repr(remote)
    newest = [*hub.tokens.values()][-1]
    assert (newest.permissions, newest.repositories) == ({"contents": "read"}, [NAME])


@pytest.mark.parametrize(
    ("given", "base"),
    [
        ("https://github.com/", "https://api.github.com"),
        ("https://api.github.com", "https://api.github.com"),
        ("https://git.example.com", "https://git.example.com/api/v3"),
        ("https://git.example.com/api/v3/\n", "https://git.example.com/api/v3"),
        ("http://127.0.0.1:9", "http://127.0.0.1:9"),
    ],
)
def test_the_api_base_is_derived(given, base):
    assert api_url(given) == base


def test_issues_and_first_parents_match_githubs_schemas(checked_hub):
    repo = checked_hub.create_repo("kernels/history")
    client, start = checked_hub.client(app=True).repo(repo.name), repo.head()
    checked_hub.max_page_size = 2
    pull = repo.open_pull({"kernel.py": "new"})
    line = [repo.push({"README.md": "one"}), pull.merge(), repo.commit({"README.md": "two"})]
    assert [commit.sha for commit in client.first_parents(start, client.tip("main"))] == line
    assert [client.pull_of(commit) for commit in line] == [None, pull.number, None]
    assert client.tip("mai") is None

    repo.open_issue("Pasted", "<!-- mark -->", by="contributor")
    made = client.issues.create("x" * 300, "<!-- mark --> first")
    client.issues.edit(made.number, "Title", "<!-- mark --> second")
    client.issues.set_state(made.number, IssueState.COMPLETED)
    found = client.issues.ours("<!-- mark -->")
    assert (found.number, found.state, found.body) == (
        made.number,
        "closed",
        "<!-- mark --> second",
    )


@pytest.mark.parametrize("status", [422, 500])
def test_history_is_read_without_a_diff(repo, client, status):
    pull, start = repo.open_pull({"a": "1"}, fork=True), repo.head()
    line = [repo.commit({"b": str(number)}) for number in range(5)]
    repo.slow_diffs = status
    assert client.merge_base("main", pull.head_sha) == start
    assert client.changed_files(pull.number) is None
    assert [commit.sha for commit in client.first_parents(start, line[-1])] == line
    updated = repo.git.commit(["refs/heads/updated"], [pull.head_sha, line[2]], {})
    assert client.merge_base("main", updated) == line[2]


def test_a_check_whose_detail_is_rejected_still_gives_its_verdict(hub, repo, client):
    pull = repo.open_pull({"a": "1"})
    check = client.checks.create(pull.head_sha, "passblame", "run-1", RUNNING)
    hub.faults.next("PATCH", "check-runs", 422)
    done = CheckState(CheckStatus.COMPLETED, "1 miscompile", "A table", Conclusion.FAILURE)
    client.checks.update(check.id, done)
    assert (pull.check.conclusion, pull.check.summary) == ("failure", "1 miscompile")
