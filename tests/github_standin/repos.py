"""A repository, with the routes for its contents, pull requests and comments."""

import base64
import itertools
from datetime import datetime

from tests.github_standin import shapes
from tests.github_standin.git import Git
from tests.github_standin.pulls import Issue, Pull, act
from tests.github_standin.routing import Failure, need, route

MAX_COMMENT_CHARACTERS = 65_536
CHANGE_WORDS = {"A": "added", "D": "removed", "R": "renamed"}


class Repo:
    default_branch = "main"

    def __init__(self, hub, name, private):
        self.hub, self.name, self.private, self.id = hub, name, private, hub.new_id()
        self.owner = name.partition("/")[0]
        self.api_url, self.html_url = f"{hub.url}/repos/{name}", f"{hub.url}/{name}"
        self.git = Git(hub.folder / "git" / f"{name}.git")
        self.roles = {"maintainer": "maintain", hub.token_login: "write"}
        self.installed, self.has_issues = False, True
        self.slow_diffs = None  # or the status with which GitHub gives up on a diff
        self.pulls, self.comments, self.checks, self.statuses = {}, {}, {}, {}
        self.runs, self.artifacts, self.issues = {}, {}, {}
        self._numbers = itertools.count(1)  # pull requests and issues share them

    def head(self, branch="main"):
        return self.git.refs[f"refs/heads/{branch}"]

    @act
    def commit(self, files, branch="main"):
        """`files` maps a path to its text, its bytes, or None to delete it. Returns the commit."""
        parent = self.git.refs.get(f"refs/heads/{branch}") or self.git.refs.get("refs/heads/main")
        return self.git.commit([f"refs/heads/{branch}"], [parent] if parent else [], files)

    @act
    def open_pull(self, files, by=None, fork=False, draft=False, base="main", labels=(), age=0):
        """`age` back-dates it by so many seconds."""
        author = by or ("contributor" if fork else "maintainer")
        pull = Pull(self, next(self._numbers), author, fork, draft, base, labels, age)
        pull.commit(pull.base_sha, files)
        self.pulls[pull.number] = pull
        pull.emit("opened")
        return pull

    @act
    def push(self, files):
        """A commit on the default branch, with its webhook."""
        before = self.head()
        return self._pushed("main", before, self.commit(files))

    @act
    def move(self, branch, commit):
        """Pushes a commit that exists, by force if need be. No pull request's event tells of it."""
        before = self.head(branch)
        self.git.set_ref(f"refs/heads/{branch}", commit)
        self._pushed(branch, before, commit)

    def _pushed(self, branch, before, after):
        forced = self.git.merge_base(before, after) != before
        flags = {"created": False, "deleted": False, "forced": forced}
        fields = {"ref": f"refs/heads/{branch}", "before": before, "after": after, "base_ref": None}
        fields |= {"commits": [], "head_commit": None, "compare": self.html_url}
        self.emit("push", None, "maintainer", **flags, **fields, pusher={"name": "maintainer"})
        return after

    @act
    def open_issue(self, title, body, by="maintainer"):
        issue = Issue(self, next(self._numbers), by, title, body)
        self.issues[issue.number] = issue
        return issue

    @act
    def rename(self, name):
        hub = self.hub
        hub.moved[self.name] = f"{hub.url}/repositories/{self.id}"
        hub.repos[name] = hub.repos.pop(self.name)
        self.name, self.owner = name, name.partition("/")[0]
        self.api_url, self.html_url = f"{hub.url}/repos/{name}", f"{hub.url}/{name}"

    def need_issues(self):
        if not self.has_issues:
            raise Failure(410, "Issues are disabled for this repo")

    @property
    def bot_issues(self):
        return [each for each in [*self.issues.values()] if each.author in self.hub.bot_logins]

    @act
    def set_installed(self, installed):
        """Gives the App this repository, or takes it away."""
        hub, names = self.hub, [shapes.repository_name(self)]
        first = self.owner not in hub.installations
        self.installed = installed
        hub.installations.setdefault(self.owner, hub.new_id())
        payload = {
            "installation": shapes.installation(hub, self.owner),
            "sender": shapes.user(hub, "maintainer"),
        }
        if first:
            hub.emit("installation", {**payload, "action": "created", "repositories": names})
            return
        payload |= {"repository_selection": "selected", "requester": None}
        payload |= {"action": "added" if installed else "removed"}
        payload |= {"repositories_added": names if installed else []}
        payload |= {"repositories_removed": [] if installed else names}
        hub.emit("installation_repositories", payload)

    def emit(self, event, action, sender, **fields):
        payload = {"action": action, **fields} if action else fields
        payload |= {"repository": shapes.repository(self), "sender": shapes.user(self.hub, sender)}
        if self.installed:
            payload["installation"] = shapes.ids(self.hub.installations[self.owner])
        self.hub.emit(event, payload)


@route("GET", "", "metadata", "FullRepository")
def get_repository(call):
    return shapes.repository(call.repo)


@route("GET", "/collaborators/{login}/permission", "metadata", "RepositoryCollaboratorPermission")
def get_permission(call, login):
    if login.endswith("[bot]"):
        raise Failure(404, f"{login} is not a user")
    role = call.repo.roles.get(login, "none" if call.repo.private else "read")
    return {
        "permission": {"maintain": "write", "triage": "read"}.get(role, role),
        "role_name": role,
        "user": {**shapes.user(call.hub, login), "role_name": role},
    }


def _commit(call, name):
    if sha := call.repo.git.resolve(name):
        return sha
    raise Failure(404, f"No commit found for the ref {name}")


@route("GET", "/contents/{path*}", "contents", "ContentDirectoryItems")
def get_content(call, path):
    repo, sha = call.repo, _commit(call, call.query.get("ref", call.repo.default_branch))
    if (data := repo.git.read(sha, path)) is not None:
        text = base64.encodebytes(data).decode() if len(data) <= 1 << 20 else ""
        encoding = {"content": text, "encoding": "base64" if text or not data else "none"}
        return shapes.content(repo, path, "file", len(data)) | encoding
    if (entries := repo.git.entries(sha, path)) is None:
        raise Failure(404, "Not Found")
    return [shapes.content(repo, f"{path}/{n}", "dir" if tree else "file") for n, tree in entries]


@route("GET", "/git/matching-refs/{prefix*}", "contents", "GitRef")
def list_refs(call, prefix):
    url = f"{call.repo.api_url}/git"
    return [
        {"ref": ref, "node_id": ref, "url": url, "object": {"type": "commit", "sha": s, "url": url}}
        for ref, s in call.repo.git.refs.items()
        if ref.startswith(f"refs/{prefix}")
    ]


def _make_diff(call):
    if status := call.repo.slow_diffs:
        raise Failure(status, "Server Error: Sorry, this diff is taking too long to generate.")


@route("GET", "/commits", "contents", "Commit")
def list_commits(call):
    log = call.repo.git.ask("log", "--format=%H%x00%P%x00%s", _commit(call, call.query["sha"]))
    lines = (line.split("\0") for line in call.page(log.decode().splitlines()))
    return [shapes.commit(call.repo, sha, parents.split(), text) for sha, parents, text in lines]


@route("GET", r"/compare/{base*}\.\.\.{head*}", "contents", "CommitComparison")
def compare(call, base, head):
    base, head = _commit(call, base), _commit(call, head)
    if not (merge_base := call.repo.git.merge_base(base, head)):
        raise Failure(404, f"No common ancestor between {base} and {head}.")
    _make_diff(call)
    return {
        **shapes.links(call.repo.html_url, "html permalink diff patch"),
        **dict.fromkeys(["ahead_by", "behind_by", "total_commits"], 0),
        "url": f"{call.hub.url}{call.path}",
        "base_commit": shapes.commit(call.repo, base),
        "merge_base_commit": shapes.commit(call.repo, merge_base),
        "status": "ahead" if merge_base == base else "diverged",
        "files": _files(call, call.repo.git.changes(base, head)[:300]),
        "commits": [
            shapes.commit(call.repo, *each) for each in call.page(call.repo.git.log(base, head))
        ],
    }


@route("GET", "/commits/{sha}/pulls", "pull_requests", "PullRequestSimple")
def list_pulls_of(call, sha):
    pulls = call.repo.pulls.values()
    return [shapes.pull_request(p) for p in pulls if sha in (p.merge_commit, p.head_sha)]


@route("GET", "/pulls", "pull_requests", "PullRequestSimple")
def list_pulls(call):
    wanted = {"open": [True], "closed": [False], "all": [True, False]}
    states = wanted[call.query.get("state", "open")]
    pulls = [pull for pull in call.repo.pulls.values() if pull.open in states]
    if call.query.get("sort") == "updated":
        pulls.sort(key=lambda pull: pull.updated_at)
    pulls = pulls if call.query.get("direction") == "asc" else pulls[::-1]
    return [shapes.pull_request(pull) for pull in call.page(pulls)]


@route("GET", "/pulls/{number}", "pull_requests", "PullRequest")
def get_pull(call, number):
    return shapes.pull_request(call.find(call.repo.pulls, number))


@route("GET", "/pulls/{number}/files", "pull_requests", "DiffEntry")
def list_files(call, number):
    pull = call.find(call.repo.pulls, number)
    _make_diff(call)
    return _files(call, call.page(call.repo.git.changes(pull.base_sha, pull.head_sha)[:3000]))


def _files(call, changes):
    return [
        {
            **shapes.links(call.repo.html_url, "blob raw contents"),
            **dict.fromkeys(["additions", "deletions", "changes"], 0),
            **({"previous_filename": earlier} if earlier else {}),
            "sha": "0" * 40,
            "filename": path,
            "status": CHANGE_WORDS.get(letter, "modified"),
        }
        for letter, path, earlier in changes
    ]


def _comments_since(call, comments):
    since = datetime.fromisoformat(call.query.get("since", shapes.LONG_AGO)).timestamp()
    recent = [comment for comment in comments if comment.updated_at >= since]
    return [shapes.comment(comment) for comment in call.page(recent)]


def _comment_body(call):
    body = call.body["body"]
    need(body.strip(), "Body cannot be blank")
    need(len(body) <= MAX_COMMENT_CHARACTERS, "Body is too long (maximum is 65536 characters)")
    return body


@route("GET", "/issues/comments", "pull_requests", "IssueComment")
def list_all_comments(call):
    return _comments_since(call, call.repo.comments.values())


@route("GET", "/issues/{number}/comments", "pull_requests", "IssueComment")
def list_comments(call, number):
    return _comments_since(call, call.find(call.repo.pulls | call.repo.issues, number).comments)


@route("POST", "/issues/{number}/comments", "pull_requests", "IssueComment", status=201)
def create_comment(call, number):
    thread = call.find(call.repo.pulls | call.repo.issues, number)
    if int(number) in call.repo.issues:
        call.repo.need_issues()
        if not call.caller.may("issues", write=True):
            raise Failure(403, "Resource not accessible by integration")
    return shapes.comment(thread.comment(_comment_body(call), by=call.caller.login))


@route("PATCH", "/issues/comments/{id}", "pull_requests", "IssueComment")
def edit_comment(call, id):
    comment = call.find(call.repo.comments, id)
    comment.edit(_comment_body(call))
    return shapes.comment(comment)


@route("DELETE", "/issues/comments/{id}", "pull_requests", status=204)
def delete_comment(call, id):
    call.find(call.repo.comments, id).delete()


@route("POST", "/issues/comments/{id}/reactions", "pull_requests", "Reaction", status=201)
def react(call, id):
    comment, content = call.find(call.repo.comments, id), call.body["content"]
    need(
        content in ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"],
        "not a reaction",
    )
    if content not in comment.reactions:
        comment.reactions.append(content)
    fields = {"user": shapes.user(call.hub, call.caller.login), "created_at": shapes.LONG_AGO}
    return {**shapes.ids(call.hub.new_id()), **fields, "content": content}
