"""One repository: its pull requests, files and people. Every method reads the present state."""

import base64
from collections.abc import Callable
from itertools import islice
from urllib.parse import quote

from github.ContentFile import ContentFile
from github.GithubObject import NotSet
from github.GitRef import GitRef
from github.PaginatedList import PaginatedList
from github.Repository import Repository as Remote

from passblame.github import parse
from passblame.github.actions import Actions
from passblame.github.ancestry import Ancestry
from passblame.github.checks import Checks
from passblame.github.comments import Comments
from passblame.github.errors import GitHubError, NotFound, Refused, TooLarge
from passblame.github.issues import Issues
from passblame.github.model import Commit, GitRemote, Permission, PullRequest, Repository

MAX_FILE_BYTES = 1 << 20  # the contents API sends no larger file
MAX_FOLDER_FILES = 100
MAX_COMMITS = 10_000  # between two others; 100 of them cost a request
MAX_LISTED_CHANGES = 3000  # GitHub lists no more of a pull request's files
MAX_COMPARED_CHANGES = 300  # nor of a comparison's


class Repo:
    def __init__(
        self,
        name: str,
        remote: Remote,
        login: Callable[[], str],
        app_id: Callable[[], int],
        git_token: Callable[[], str],
    ) -> None:
        self.name = name
        self.comments = Comments(remote, login)
        self.issues = Issues(remote, login)
        self.checks = Checks(remote, app_id)
        self.actions = Actions(remote)
        self._remote = remote  # never loaded: it only makes the objects below it
        self._git_token = git_token

    def info(self) -> Repository:
        fresh = Remote(self._remote.requester, url=self._remote.url)
        return parse.one(parse.repository, fresh.complete())

    def pull(self, number: int) -> PullRequest:
        return parse.one(parse.pull_request, self._remote.get_pull(number).complete())

    def open_pulls(self) -> list[PullRequest]:
        return parse.each(parse.pull_request, self._remote.get_pulls("open", direction="asc"))

    def merge_base(self, base: str, head: str) -> str:
        """Of two commits or branches. A fork's commit is known here through its pull request."""
        try:
            compared = self._remote.compare(base, head, comparison_commits_per_page=1)
            return compared.merge_base_commit.sha
        except GitHubError as error:
            _raise_unless_no_diff(error)
        return Ancestry(self._log, base, head).merge_base

    def _log(self, start: str) -> list[Commit]:
        return parse.each(parse.commit, self._remote.get_commits(start).get_page(0))

    def tip(self, branch: str) -> str | None:
        """The commit that a branch is at. None when there is no such branch."""
        return self.branches(branch).get(branch)

    def commits_between(self, base: str, head: str) -> list[Commit]:
        """What `git log base..head` lists, in no order."""
        try:
            listed = self._remote.compare(base, head).commits
            commits = parse.each(parse.commit, islice(listed, MAX_COMMITS + 1))
        except GitHubError as error:
            _raise_unless_no_diff(error)
            commits = Ancestry(self._log, base, head).ahead
        if len(commits) > MAX_COMMITS:
            raise TooLarge(f"more than {MAX_COMMITS:,} commits lie between the two")
        return commits

    def first_parents(self, base: str, head: str) -> list[Commit]:
        """What `git log --first-parent --reverse base..head` lists."""
        commits = {commit.sha: commit for commit in self.commits_between(base, head)}
        line: list[Commit] = []
        while commit := commits.pop(head, None):
            line.append(commit)
            head = next(iter(commit.parents), "")
        return line[::-1]

    def pull_of(self, commit: str) -> int | None:
        """The merged pull request that brought a commit."""
        pulls = self._remote.get_commit(commit).get_pulls().get_page(0)
        return next((pull.number for pull in pulls if pull.merged_at), None)

    def changed_files(self, number: int) -> list[str] | None:
        """Paths, with both names of a renamed file. None when GitHub cannot list them all."""
        try:
            files = list(self._remote.get_pull(number).get_files())
        except GitHubError as error:
            _raise_unless_no_diff(error)
            return None
        paths = [path for file in files for path in (file.filename, file.previous_filename) if path]
        return paths if len(files) < MAX_LISTED_CHANGES else None

    def changed_between(self, base: str, head: str) -> list[str] | None:
        """As `changed_files`, for two commits."""
        try:
            files = self._remote.compare(base, head, comparison_commits_per_page=1).files or []
        except GitHubError as error:
            _raise_unless_no_diff(error)
            return None
        paths = [path for file in files for path in (file.filename, file.previous_filename) if path]
        return paths if 0 < len(files) < MAX_COMPARED_CHANGES else None  # the list is optional

    def branches(self, prefix: str) -> dict[str, str]:
        """Commits by branch name. A merge queue's branches start with `gh-readonly-queue/`."""
        # PyGithub's method would escape the slashes.
        url = f"{self._remote.url}/git/matching-refs/heads/{quote(prefix)}"
        refs = PaginatedList(GitRef, self._remote.requester, url)
        return {ref.ref.removeprefix("refs/heads/"): ref.object.sha for ref in refs}

    def file(self, path: str, ref: str | None = None) -> bytes | None:
        """A file of the default branch, or of `ref`. None when there is none."""
        if (found := self._contents(path, ref)) is None:
            return None
        if isinstance(found, list) or found.type not in ("file", None):
            raise Refused(f"{path} in {self.name} is not a file")
        if (found.size or 0) > MAX_FILE_BYTES:
            raise TooLarge(f"{path} in {self.name} is over {MAX_FILE_BYTES >> 20} MiB")
        return base64.b64decode(found.content)

    def folder(self, path: str, ref: str | None = None) -> dict[str, bytes]:
        """The files under a folder, by their path inside it. Empty when there is no folder."""
        root = path.strip("/")
        paths: list[str] = []
        folders = [root]
        for folder in folders:
            if isinstance(entries := self._contents(folder, ref), list):
                paths += [entry.path for entry in entries if entry.type == "file"]
                folders += [entry.path for entry in entries if entry.type == "dir"]
            if len(paths) + len(folders) > MAX_FOLDER_FILES:
                raise TooLarge(f"{root} in {self.name} has over {MAX_FOLDER_FILES} entries")
        files = {entry.removeprefix(f"{root}/"): self.file(entry, ref) for entry in paths}
        return {name: content for name, content in files.items() if content is not None}

    def _contents(self, path: str, ref: str | None) -> ContentFile | list[ContentFile] | None:
        try:
            return self._remote.get_contents(path, ref or NotSet)
        except NotFound:
            return None

    def permission(self, login: str) -> Permission:
        """Asks the API, since a comment's `author_association` says nothing of write access."""
        try:
            return Permission(self._remote.get_collaborator_permission(login))
        except NotFound:
            return Permission.NONE

    def git_remote(self) -> GitRemote:
        """An App's credentials here can read this repository's contents and nothing else."""
        url = self.info().clone_url
        basic = base64.b64encode(f"x-access-token:{self._git_token()}".encode()).decode()
        if not url.startswith(("http://", "https://")):
            return GitRemote(url)
        return GitRemote(
            url,
            {
                "GIT_CONFIG_COUNT": "1",
                "GIT_CONFIG_KEY_0": f"http.{url}.extraheader",
                "GIT_CONFIG_VALUE_0": f"Authorization: Basic {basic}",
            },
        )


def _raise_unless_no_diff(error: GitHubError) -> None:
    """GitHub gives up on some diffs for good, with a 422 or a 500."""
    if error.status != 422 and "taking too long" not in str(error):
        raise error
