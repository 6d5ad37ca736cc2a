import click
import pytest

from passblame.cli.commits import choose_commits
from passblame.cli.project import find_project
from tests.environments.projects import commit, git, write


@pytest.fixture
def history(tmp_path, monkeypatch):
    """`topic` left `main` at `fork`, and both have moved on."""
    monkeypatch.chdir(tmp_path)
    shas = {"fork": commit(tmp_path, {"a": "1"}), "main": commit(tmp_path, {"a": "2"})}
    git(tmp_path, "tag", "v1")
    git(tmp_path, "checkout", "-q", "-b", "topic", shas["fork"])
    commit(tmp_path, {"b": "1"})
    return shas | {"topic": commit(tmp_path, {"b": "2"})}


def chosen(base=None, head=None):
    return choose_commits(find_project(None), base, head)


def test_a_branch_means_the_merge_base_and_anything_else_itself(history):
    assert chosen("main").base_words == f"{history['fork'][:7]}, the merge base with main"
    assert (chosen("main").base, chosen("main").head) == (history["fork"], None)
    assert chosen("v1").base == chosen(history["main"][:8]).base == history["main"]
    assert chosen("main", history["fork"]).base == history["main"]
    assert (chosen(head="topic").base, chosen(head="topic").head) == (None, history["topic"])


def test_with_no_flags_it_is_the_work_in_hand(history, tmp_path):
    assert chosen().base == history["fork"]
    git(tmp_path, "checkout", "-q", "main")
    assert chosen().base_words == f"{history['fork'][:7]} (HEAD~1)"
    write(tmp_path, {"a": "edited"})
    assert chosen().base == history["main"]


def test_an_unknown_ref_gets_a_hint(history, tmp_path):
    git(tmp_path, "update-ref", "refs/remotes/origin/next", history["main"])
    with pytest.raises(click.BadParameter, match="Did you mean origin/next"):
        chosen("next")


def test_with_nothing_to_compare_it_says_what_to_give(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(click.UsageError, match="--base-with and --head-with"):
        chosen()
    commit(tmp_path, {"a": "1"})
    with pytest.raises(click.UsageError, match="nothing to compare"):
        chosen()
