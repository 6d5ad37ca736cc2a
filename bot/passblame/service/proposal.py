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
    base: str | None = None  # a merge group's; a pull request's is its merge base

    @property
    def queued(self) -> bool:
        return self.base is not None

    @property
    def fingerprint(self) -> str:
        """Of all that can decide whether a run is due."""
        seen = (self.open, self.head, self.target, self.pull.draft, sorted(self.pull.labels))
        return hashlib.sha256(repr(seen).encode()).hexdigest()[:32]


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
    base = subject.details.get("base") or named["base"]
    return Proposal(there, subject.key, named["target"], repo.pull(int(named["number"])), base)


def holds_a_fork(repo: Repo, proposal: Proposal) -> bool:
    """A merge group also holds the pull requests ahead of it in the queue."""
    if proposal.pull.from_fork or not proposal.queued:
        return proposal.pull.from_fork
    branches = map(_QUEUE_BRANCH.fullmatch, repo.branches(f"{QUEUE_PREFIX}{proposal.target}/"))
    others = {int(named["number"]) for named in branches if named} - {proposal.pull.number}
    return any(repo.pull(number).from_fork for number in sorted(others))
