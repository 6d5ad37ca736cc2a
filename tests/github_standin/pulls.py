"""Pull requests, comments and merge groups, as people act on them."""

import time
from dataclasses import dataclass, field
from functools import wraps

from tests.github_standin import shapes


def act(method):
    """Something that a person does: it is atomic, and its webhooks are sent before it returns."""

    @wraps(method)
    def acted(self, *arguments, **options):
        with self.hub.acting():
            return method(self, *arguments, **options)

    return acted


@dataclass(eq=False)
class Comment:
    pull: "Thread" = field(repr=False)
    id: int
    author: str
    body: str
    created_at: float
    updated_at: float
    reactions: list = field(default_factory=list)  # their contents, such as `eyes`
    earlier_bodies: list = field(default_factory=list, repr=False)

    @property
    def hub(self):
        return self.pull.hub

    @act
    def edit(self, body):
        self.earlier_bodies.append(self.body)
        # Times are told in whole seconds, and a person takes longer than that.
        self.body, self.updated_at = body, max(time.time(), self.created_at + 1)
        self.emit("edited", changes={"body": {"from": self.earlier_bodies[-1]}})

    @act
    def delete(self):
        self.pull.comments.remove(self)
        del self.pull.repo.comments[self.id]
        self.emit("deleted")

    def emit(self, action, **more):
        fields = {"issue": shapes.issue(self.pull), "comment": shapes.comment(self), **more}
        self.pull.repo.emit("issue_comment", action, self.author, **fields)


class Commit:
    """What the bot has said about `head_sha`."""

    @property
    def status(self):
        """The newest commit status, as the bot sent it, or None."""
        return next(reversed(self.repo.statuses.get(self.head_sha, [])), None)

    @property
    def checks(self):
        return [check for check in [*self.repo.checks.values()] if check.head_sha == self.head_sha]

    @property
    def check(self):
        """The newest check run, or None."""
        return next(reversed(self.checks), None)

    @property
    def shown(self):
        """What a branch rule goes by, from a check run or a status. None if there is neither."""
        if check := self.check:
            return check.conclusion or "pending"
        return self.status and self.status["state"]


class Thread:
    """What a pull request and an issue share."""

    @property
    def bot_comments(self):
        return [comment for comment in self.comments if comment.author in self.hub.bot_logins]

    @act
    def comment(self, body, by="maintainer"):
        now = time.time()
        comment = Comment(self, self.hub.new_id(), by, body, now, now)
        self.comments.append(comment)
        self.repo.comments[comment.id] = comment
        self.updated_at = now
        comment.emit("created")
        return comment


class Issue(Thread):
    labels = ()

    def __init__(self, repo, number, author, title, body):
        self.repo, self.hub, self.number, self.id = repo, repo.hub, number, repo.hub.new_id()
        self.author, self.title, self.body = author, title, body
        self.html_url = f"{repo.html_url}/issues/{number}"
        self.open, self.state_reason, self.comments = True, None, []
        self.created_at = self.updated_at = time.time()


class Pull(Commit, Thread):
    body = None

    def __init__(self, repo, number, author, fork, draft, base, labels, age):
        self.repo, self.hub, self.number, self.id = repo, repo.hub, number, repo.hub.new_id()
        self.author, self.fork, self.draft, self.base = author, fork, draft, base
        self.labels = list(labels)
        self.branch, self.title, self.merge_commit = f"change-{number}", f"Change {number}", None
        self.html_url = f"{repo.html_url}/pull/{number}"
        self.open, self.merged, self.fork_deleted = True, False, False
        self.created_at = self.updated_at = time.time() - age
        self.base_sha = self.head_sha = repo.head(base)
        self.files = {}
        self.comments = []

    @property
    def refs(self):
        own = [] if self.fork else [f"refs/heads/{self.branch}"]
        return [f"refs/pull/{self.number}/head", *own]

    def commit(self, parent, files):
        self.files |= files
        self.head_sha = self.repo.git.commit(self.refs, [parent], files)

    @act
    def push(self, files, force=False):
        """With `force`, the branch starts again from its target's tip. Returns the commit."""
        before, self.base_sha = self.head_sha, self.repo.head(self.base)
        if force:
            self.files = {}
        self.commit(self.base_sha if force else before, files)
        self._changed("synchronize", before=before, after=self.head_sha)
        return self.head_sha

    @act
    def twin(self, base=None, draft=False, labels=(), fork=False):
        """Another pull request of the same commit, from a branch of its own."""
        base = base or self.base
        pull = Pull(self.repo, next(self.repo._numbers), self.author, fork, draft, base, labels, 0)
        pull.files, pull.head_sha = dict(self.files), self.head_sha
        for ref in pull.refs:
            self.repo.git.set_ref(ref, self.head_sha)
        self.repo.pulls[pull.number] = pull
        pull.emit("opened")
        return pull

    @act
    def close(self):
        self.open = False
        self._changed("closed")

    @act
    def reopen(self):
        self.open = True
        self._changed("reopened")

    @act
    def merge(self):
        parents = [self.repo.head(self.base), self.head_sha]
        message = f"Merge pull request #{self.number} from {self.author}/{self.branch}"
        refs = [f"refs/heads/{self.base}"]
        self.merge_commit = self.repo.git.commit(refs, parents, self.files, message)
        self.open, self.merged = False, True
        self._changed("closed")
        return self.merge_commit

    @act
    def retarget(self, base):
        earlier = {"ref": {"from": self.base}, "sha": {"from": self.base_sha}}
        self.base, self.base_sha = base, self.repo.head(base)
        self._changed("edited", changes={"base": earlier})

    @act
    def set_draft(self, draft):
        self.draft = draft
        self._changed("converted_to_draft" if draft else "ready_for_review")

    @act
    def label(self, name):
        self.labels.append(name)
        self._changed("labeled", label=shapes.label(self.repo, name))

    @act
    def unlabel(self, name):
        self.labels.remove(name)
        self._changed("unlabeled", label=shapes.label(self.repo, name))

    @act
    def enqueue(self, behind=None, squash=False):
        """Puts it in the merge queue: at its front, or `behind` another group."""
        group = MergeGroup(self, behind, squash)
        group.emit("checks_requested")
        return group

    def _changed(self, action, **more):
        self.updated_at = time.time()
        self.emit(action, **more)

    def emit(self, action, **more):
        fields = {"number": self.number, "pull_request": shapes.pull_request(self), **more}
        self.repo.emit("pull_request", action, self.author, **fields)


class MergeGroup(Commit):
    """Its `base_sha`, and the commit in its branch's name, are those of the entry ahead of it."""

    def __init__(self, pull, behind, squash):
        self.repo, self.hub, self.base = pull.repo, pull.hub, pull.base
        self.base_sha = behind.head_sha if behind else self.repo.head(pull.base)
        self.ref = f"refs/heads/gh-readonly-queue/{pull.base}/pr-{pull.number}-{self.base_sha}"
        parents = [self.base_sha] if squash else [self.base_sha, pull.head_sha]
        self.head_sha = self.repo.git.commit([self.ref], parents, pull.files)

    @act
    def merge(self):
        self.repo.move(self.base, self.head_sha)
        self.repo.git.set_ref(self.ref, None)
        self.emit("destroyed", reason="merged")

    @act
    def destroy(self):
        self.repo.git.set_ref(self.ref, None)
        self.emit("destroyed", reason="dequeued")

    def emit(self, action, **more):
        group = {
            "head_sha": self.head_sha,
            "head_ref": self.ref,
            "base_sha": self.base_sha,
            "base_ref": f"refs/heads/{self.base}",
            "head_commit": shapes.short_commit(self.head_sha),
        }
        self.repo.emit("merge_group", action, "maintainer", merge_group=group, **more)
