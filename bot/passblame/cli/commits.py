"""Which commits `triage` compares."""

from dataclasses import dataclass, replace
from pathlib import Path

import click

from passblame.cli.project import Project
from passblame.environments.git import ask_git

_WORKING_FOLDER = "the working folder"
_DEFAULT_BRANCHES = (
    *(
        f"{remote}/{name}"
        for remote in ("upstream", "origin")
        for name in ("HEAD", "main", "master")
    ),
    "main",
    "master",
)


@dataclass(frozen=True)
class Commits:
    base: str | None = None  # None is the working folder
    head: str | None = None
    branch: str | None = None  # that base is the merge base with
    base_words: str = _WORKING_FOLDER
    head_words: str = _WORKING_FOLDER


def choose_commits(project: Project, base: str | None, head: str | None) -> Commits:
    top = project.top
    if not project.in_git:
        raise click.UsageError(
            "This folder is not in a git repository, so there are no commits to compare. "
            "To compare two compilers, give --base-with and --head-with."
        )
    commits = Commits()
    if head is not None:
        sha = resolve_commit(top, head, "--head")
        commits = Commits(head=sha, head_words=_words(head, sha))
        if base is None:
            return commits
    tip = commits.head or resolve_commit(top, "HEAD", "--head")
    if base is None:
        return _default_base(top, tip)
    sha = resolve_commit(top, base, "--base")
    full_name = ask_git(top, "rev-parse", "--symbolic-full-name", "--verify", base) or ""
    if base not in ("HEAD", "@") and full_name.startswith(("refs/heads/", "refs/remotes/")):
        fork = ask_git(top, "merge-base", sha, tip)
        # A branch that holds all of head is meant as it is: the merge base would be head itself.
        if fork and (fork != tip or (head is None and _has_changes(top))):
            words = f"{fork[:7]}, the merge base with {base}"
            return replace(commits, base=fork, branch=base, base_words=words)
    return replace(commits, base=sha, base_words=_words(base, sha))


def _default_base(top: Path, tip: str) -> Commits:
    """The work that is not on the default branch; failing that, the last commit."""
    for name in _DEFAULT_BRANCHES:
        if fork := ask_git(top, "merge-base", name, tip):
            if fork == tip:
                break
            branch = ask_git(top, "rev-parse", "--abbrev-ref", name) or name
            words = f"{fork[:7]}, the merge base with {branch}"
            return Commits(base=fork, branch=branch, base_words=words)
    if _has_changes(top):
        return Commits(base=tip, base_words=_words("HEAD", tip))
    parent = ask_git(top, "rev-parse", "--verify", "--quiet", "HEAD~1")
    if parent is None and not ask_git(top, "ls-files", "--others", "--exclude-standard"):
        raise click.UsageError(
            "There is nothing to compare: HEAD has no parent here, and no file has changed. "
            "Give --base REF, or use `passblame run`."
        )
    return Commits(
        base=parent or tip, base_words=_words("HEAD~1" if parent else "HEAD", parent or tip)
    )


def _has_changes(top: Path) -> bool:
    """To tracked files: a stray untracked one is no sign of work in progress."""
    return bool(ask_git(top, "status", "--porcelain", "--untracked-files=no"))


def resolve_commit(top: Path, ref: str, option: str) -> str:
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    if sha := ask_git(top, *verify, f"{ref}^{{commit}}"):
        return sha
    hint = ""
    if ask_git(top, *verify, f"origin/{ref}"):
        hint = f" Did you mean origin/{ref}?"
    elif ask_git(top, "rev-parse", "--is-shallow-repository") == "true":
        hint = " This clone is shallow: `git fetch --unshallow` may bring it."
    raise click.BadParameter(f"git knows no commit {ref!r} here.{hint}", param_hint=option)


def _words(ref: str, sha: str) -> str:
    return sha[:7] if sha.startswith(ref) else f"{sha[:7]} ({ref})"
