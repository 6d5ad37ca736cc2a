"""A pull request or a merge group as GitHub has it now, in one shape."""

import hashlib
import re
from dataclasses import dataclass

from passblame.github.errors import NotFound
from passblame.github.model import PullRequest
from passblame.github.repo import Repo
from passblame.store.model import Subject, SubjectKind

QUEUE_PREFIX = "gh-readonly-queue/"
_QUEUE_BRANCH = re.compile(rf"{QUEUE_PREFIX}(?P<target>.+)/pr-(?P<number>\d+)-(?P<base>[0-9a-f]+)")


class Gone(NotFound):
    """GitHub has deleted it, or no longer lets the bot see it."""


@dataclass(frozen=True)
class Proposal:
    open: bool
    head: str
    target: str
    pull: PullRequest  # for a merge group, the one that it adds to the queue
    queued: bool = False

    @property
    def fingerprint(self) -> str:
        """Of all that can decide whether a run is due."""
        seen = (self.open, self.head, self.target, self.pull.draft, sorted(self.pull.labels))
        return hashlib.sha256(repr(seen).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Members:
    """The pull requests that a proposal would merge."""

    pulls: tuple[PullRequest, ...]
    whole: bool = True  # false if it is built on an entry that has left the queue

    @property
    def untrusted(self) -> bool:
        return not self.whole or any(pull.from_fork for pull in self.pulls)


def of_pull(pull: PullRequest) -> Proposal:
    return Proposal(pull.open, pull.head_sha, pull.base_ref, pull)


def observe(repo: Repo, subject: Subject) -> Proposal:
    try:
        if subject.kind is SubjectKind.PULL:
            return of_pull(repo.pull(int(subject.key)))
        return _merge_group(repo, subject)
    except NotFound as error:
        raise Gone(str(error), error.status) from error


def _merge_group(repo: Repo, subject: Subject) -> Proposal:
    branch = subject.details["ref"]
    if not (named := _QUEUE_BRANCH.fullmatch(branch)):
        raise NotFound(f"{branch} is not named as a merge queue names its branches")
    there = repo.branches(branch).get(branch) == subject.key
    return Proposal(there, subject.key, named["target"], repo.pull(int(named["number"])), True)


def members_of(repo: Repo, proposal: Proposal, base: str) -> Members:
    """A merge group holds its own pull request, and those of the entries that it is built on."""
    commits = {commit.sha for commit in repo.commits_between(base, proposal.head)}
    queue = repo.branches(f"{QUEUE_PREFIX}{proposal.target}/")
    entries = {
        commit: named
        for branch, commit in queue.items()
        if commit in commits and (named := _QUEUE_BRANCH.fullmatch(branch))
    }
    ahead = sorted({int(named["number"]) for named in entries.values()} - {proposal.pull.number})
    linked = all(named["base"] in (base, *entries) for named in entries.values())
    return Members((*map(repo.pull, ahead), proposal.pull), linked and proposal.head in entries)
