"""One repository: its pull requests, files and people. Every method reads the present state."""

import base64
from collections.abc import Callable
from itertools import islice
from typing import Any
from urllib.parse import quote

from passblame.github import parse
from passblame.github.actions import Actions
from passblame.github.checks import Checks
from passblame.github.comments import Comments
from passblame.github.errors import NotFound, Refused, TooLarge
from passblame.github.issues import Issues
from passblame.github.model import Commit, GitRemote, Permission, PullRequest, Repository
from passblame.github.transport import Api

MAX_FILE_BYTES = 1 << 20  # the contents API sends no larger file
MAX_FOLDER_FILES = 100
MAX_COMMITS = 10_000  # between two others; 100 of them cost a request
MAX_LISTED_CHANGES = 3000  # GitHub lists no more of a pull request's files


class Repo:
    def __init__(
        self,
        name: str,
        api: Api,
        login: Callable[[], str],
        app_id: Callable[[], int],
        git_token: Callable[[], str],
    ) -> None:
        self.name = name
        self.comments = Comments(api, login)
        self.issues = Issues(api, login)
        self.checks = Checks(api, app_id)
        self.actions = Actions(api)
        self._api = api
        self._git_token = git_token

    def info(self) -> Repository:
        return self._api.get("").read(parse.repository)

    def pull(self, number: int) -> PullRequest:
        return self._api.get(f"/pulls/{number}").read(parse.pull_request)

    def open_pulls(self) -> list[PullRequest]:
        return list(self._api.pages("/pulls", parse.pull_request, state="open", direction="asc"))

    def merge_base(self, base: str, head: str) -> str:
        """Of two commits or branches. A fork's commit is known here through its pull request."""
        reply = self._api.get(f"/compare/{quote(base)}...{quote(head)}", per_page=1)
        return reply.read(lambda data: str(data["merge_base_commit"]["sha"]))

    def tip(self, branch: str) -> str | None:
        """The commit that a branch is at. None when there is no such branch."""
        return self.branches(branch).get(branch)

    def first_parents(self, base: str, head: str) -> list[Commit]:
        """What `git log --first-parent --reverse base..head` lists."""
        pages = self._api.pages(f"/compare/{quote(base)}...{quote(head)}", parse.commit, "commits")
        commits = {commit.sha: commit for commit in islice(pages, MAX_COMMITS + 1)}
        if len(commits) > MAX_COMMITS:
            raise TooLarge(f"more than {MAX_COMMITS:,} commits lie between the two")
        line: list[Commit] = []
        while commit := commits.pop(head, None):
            line.append(commit)
            head = next(iter(commit.parents), "")
        return line[::-1]

    def pull_of(self, commit: str) -> int | None:
        """The merged pull request that brought a commit."""
        return self._api.get(f"/commits/{quote(commit)}/pulls").read(
            lambda pulls: next((int(pull["number"]) for pull in pulls if pull["merged_at"]), None)
        )

    def changed_files(self, number: int) -> list[str] | None:
        """Paths, with both names of a renamed file. None when there are too many to list."""
        changes = list(
            self._api.pages(
                f"/pulls/{number}/files",
                lambda file: (file["filename"], file.get("previous_filename")),
            )
        )
        if len(changes) >= MAX_LISTED_CHANGES:
            return None
        return [path for paths in changes for path in paths if path]

    def branches(self, prefix: str) -> dict[str, str]:
        """Commits by branch name. A merge queue's branches start with `gh-readonly-queue/`."""
        reply = self._api.get(f"/git/matching-refs/heads/{quote(prefix)}")
        return reply.read(
            lambda refs: {r["ref"].removeprefix("refs/heads/"): r["object"]["sha"] for r in refs}
        )

    def file(self, path: str, ref: str | None = None) -> bytes | None:
        """A file of the default branch, or of `ref`. None when there is none."""

        def content(data: Any) -> bytes:
            if isinstance(data, list) or data.get("type", "file") != "file":
                raise Refused(f"{path} in {self.name} is not a file")
            if data.get("size", 0) > MAX_FILE_BYTES:
                raise TooLarge(f"{path} in {self.name} is over {MAX_FILE_BYTES >> 20} MiB")
            return base64.b64decode(data["content"])

        try:
            return self._api.get(f"/contents/{quote(path)}", ref=ref).read(content)
        except NotFound:
            return None

    def folder(self, path: str, ref: str | None = None) -> dict[str, bytes]:
        """The files under a folder, by their path inside it. Empty when there is no folder."""
        root = path.strip("/")
        paths: list[str] = []
        folders = [root]
        for folder in folders:
            for kind, entry in self._entries(folder, ref):
                if kind in ("file", "dir"):
                    (paths if kind == "file" else folders).append(entry)
            if len(paths) + len(folders) > MAX_FOLDER_FILES:
                raise TooLarge(f"{root} in {self.name} has over {MAX_FOLDER_FILES} entries")
        files = {entry.removeprefix(f"{root}/"): self.file(entry, ref) for entry in paths}
        return {name: content for name, content in files.items() if content is not None}

    def _entries(self, folder: str, ref: str | None) -> list[tuple[str, str]]:
        try:
            reply = self._api.get(f"/contents/{quote(folder)}", ref=ref)
        except NotFound:
            return []
        if not isinstance(reply.data, list):
            return []
        return reply.read(lambda entries: [(entry["type"], entry["path"]) for entry in entries])

    def permission(self, login: str) -> Permission:
        """Asks the API, since a comment's `author_association` says nothing of write access."""
        try:
            reply = self._api.get(f"/collaborators/{quote(login, safe='')}/permission")
        except NotFound:
            return Permission.NONE
        return reply.read(lambda data: Permission(data["permission"]))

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
