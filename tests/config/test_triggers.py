import pytest

from passblame.config import Config, Triggers, parse_config, why_skipped


def skipped(config, draft=False, labels=(), paths=("a.py",)):
    return why_skipped(config, draft=draft, labels=labels, paths=paths)


def test_drafts_wait_unless_asked_for():
    assert skipped(Config()) is None
    assert skipped(Config(), draft=True) == "it is a draft"
    assert skipped(Config(triggers=Triggers(drafts=True)), draft=True) is None


def test_labels_match_in_any_case():
    config = Config(triggers=Triggers(labels=("gpu", "kernels"), ignore_labels=("wip",)))
    assert skipped(config) == "it lacks the label gpu or kernels"
    assert skipped(config, labels=["GPU"]) is None
    assert skipped(config, labels=["gpu", "WIP"]) == "it has the label wip"


@pytest.mark.parametrize(
    ("patterns", "path", "runs"),
    [
        (["kernels"], "kernels/a/b.py", True),
        (["./kernels/"], "kernels/b.py", True),
        (["kernels"], "kernels2/b.py", False),
        (["*.py"], "a/b.py", False),
        (["**.py"], "a/b.py", True),
        (["**/*.py"], "b.py", True),
        (["a/**/c.py"], "a/x/y/c.py", True),
        (["a/**", "!a/docs"], "a/docs/x.md", False),
        (["**/" * 40 + "z"], "a/" * 200 + "b", False),
    ],
    ids=range(9),
)
def test_paths_match_as_in_a_workflow(patterns, path, runs):
    config = Config(triggers=Triggers(paths=tuple(patterns)))
    assert (skipped(config, paths=[path]) is None) == runs


def test_a_changed_pin_or_an_unknown_list_always_runs():
    config = parse_config(b"requirements: r.txt\ntriggers: {paths: src, ignore-paths: '**.md'}")
    assert skipped(config, paths=["src/a.md", "setup.py"]) == "it changes no watched path"
    assert skipped(config, paths=["r.txt"]) is None
    assert skipped(config, paths=None) is None
