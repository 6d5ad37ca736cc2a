"""The JSON of accounts, repositories, pull requests and comments, with every required field."""

import zlib
from datetime import UTC, datetime

LONG_AGO = "2024-01-01T00:00:00Z"


def stamp(seconds):
    return seconds and datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def ids(number):
    return {"id": number, "node_id": f"N_{number}"}


def links(base, names):
    return {f"{name}_url": f"{base}/{name}" for name in names.split()}


def user(hub, login):
    url = f"{hub.url}/users/{login.removesuffix('[bot]')}"
    return {
        **ids(zlib.crc32(login.encode())),
        **links(url, "avatar html followers following gists starred subscriptions"),
        **links(url, "organizations repos events received_events"),
        "login": login,
        "gravatar_id": "",
        "url": url,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "site_admin": False,
    }


def profile(hub, login):
    return {
        **user(hub, login),
        **dict.fromkeys(["name", "company", "blog", "location", "email", "hireable", "bio"]),
        **dict.fromkeys(["public_repos", "public_gists", "followers", "following"], 0),
        "created_at": LONG_AGO,
        "updated_at": LONG_AGO,
    }


def app(hub):
    return {
        **ids(hub.app_id),
        **links(f"{hub.url}/apps/{hub.app_slug}", "external html"),
        "slug": hub.app_slug,
        "name": hub.app_slug,
        "owner": user(hub, "maintainer"),
        "description": None,
        "created_at": LONG_AGO,
        "updated_at": LONG_AGO,
        "permissions": hub.app_permissions,
        "events": hub.app_events,
    }


def installation(hub, owner):
    account = user(hub, owner)
    return {
        **links(f"{hub.url}/installation", "access_tokens repositories html"),
        **dict.fromkeys(["single_file_name", "suspended_by", "suspended_at"]),
        "id": hub.installations[owner],
        "account": account,
        "repository_selection": "selected",
        "app_id": hub.app_id,
        "app_slug": hub.app_slug,
        "target_id": account["id"],
        "target_type": "Organization",
        "permissions": hub.app_permissions,
        "events": hub.app_events,
        "created_at": LONG_AGO,
        "updated_at": LONG_AGO,
    }


def repository_name(repo):
    name = repo.name.partition("/")[2]
    return {**ids(repo.id), "name": name, "full_name": repo.name, "private": repo.private}


def repository(repo, fork_of_user=None):
    owner = fork_of_user or repo.owner
    name = f"{owner}/{repo.name.partition('/')[2]}"
    url = f"{repo.hub.url}/repos/{name}"
    counts = "forks forks_count stargazers_count watchers watchers_count size open_issues"
    features = "has_issues has_projects has_wiki has_pages has_discussions archived disabled"
    return {
        **repository_name(repo),
        **ids(repo.id + 10**9 if fork_of_user else repo.id),
        **links(url, "archive assignees blobs branches collaborators comments commits compare"),
        **links(url, "contents contributors deployments downloads events forks git_commits git"),
        **links(url, "git_refs git_tags issue_comment issue_events issues keys labels languages"),
        **links(url, "merges milestones notifications pulls releases ssh stargazers statuses"),
        **links(url, "subscribers subscription tags teams trees hooks svn"),
        **dict.fromkeys(["description", "mirror_url", "homepage", "language", "license"]),
        **dict.fromkeys(f"{counts} open_issues_count subscribers_count network_count".split(), 0),
        **dict.fromkeys(features.split(), False),
        **dict.fromkeys(["pushed_at", "created_at", "updated_at"], LONG_AGO),
        "full_name": name,
        "owner": user(repo.hub, owner),
        "fork": bool(fork_of_user),
        "topics": [],
        "visibility": "private" if repo.private else "public",
        "url": url,
        "html_url": f"{repo.hub.url}/{name}",
        "clone_url": f"{repo.hub.url}/{name}.git",
        "default_branch": repo.default_branch,
    }


def label(repo, name):
    return {
        **ids(zlib.crc32(name.encode())),
        **dict.fromkeys(["description", "archived_by", "archived_at"]),
        "url": f"{repo.api_url}/labels/1",
        "name": name,
        "color": "ffffff",
        "default": False,
    }


def _issue_fields(pull):
    return {
        **ids(pull.id),
        **dict.fromkeys(["milestone", "assignee", "active_lock_reason"]),
        "number": pull.number,
        "html_url": pull.html_url,
        "state": "open" if pull.open else "closed",
        "locked": False,
        "title": pull.title,
        "body": pull.body,
        "user": user(pull.hub, pull.author),
        "labels": [label(pull.repo, name) for name in pull.labels],
        "assignees": [],
        "author_association": "CONTRIBUTOR",  # what a private member shows as, too
        "comments": len(pull.comments),
        "created_at": stamp(pull.created_at),
        "updated_at": stamp(pull.updated_at),
        "closed_at": None if pull.open else stamp(pull.updated_at),
    }


def pull_request(pull):
    repo, url = pull.repo, f"{pull.repo.api_url}/pulls/{pull.number}"

    def end(ref, sha, source):
        owner = source["owner"] if source else None
        return {"label": ref, "ref": ref, "sha": sha, "repo": source, "user": owner}

    source = None if pull.fork_deleted else repository(repo, pull.author if pull.fork else None)
    names = "comments commits statuses html issue review_comments review_comment self"
    return {
        **_issue_fields(pull),
        **links(url, "diff patch issue commits review_comments review_comment comments statuses"),
        **dict.fromkeys(["auto_merge", "mergeable", "merged_by", "merge_commit_sha"]),
        **dict.fromkeys(["review_comments", "commits", "additions", "deletions"], 0),
        "url": url,
        "changed_files": len(pull.files),
        "head": end(pull.branch, pull.head_sha, source),
        "base": end(pull.base, pull.base_sha, repository(repo)),
        "_links": {name: {"href": url} for name in names.split()},
        "draft": pull.draft,
        "merged": pull.merged,
        "merged_at": stamp(pull.updated_at) if pull.merged else None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
        "requested_reviewers": [],
        "requested_teams": [],
    }


def _reactions(url):
    kinds = "+1 -1 confused eyes heart hooray laugh rocket total_count"
    return {**dict.fromkeys(kinds.split(), 0), "url": f"{url}/reactions"}


def issue(pull):
    url = f"{pull.repo.api_url}/issues/{pull.number}"
    link = {"pull_request": {"url": f"{pull.repo.api_url}/pulls/{pull.number}"}}
    return {
        **_issue_fields(pull),
        **links(url, "comments events labels repository"),
        "url": url,
        "reactions": _reactions(url),
        **(link if pull.number in pull.repo.pulls else {}),
    }


def comment(comment):
    pull = comment.pull
    url = f"{pull.repo.api_url}/issues/comments/{comment.id}"
    return {
        **ids(comment.id),
        "url": url,
        "html_url": f"{pull.html_url}#issuecomment-{comment.id}",
        "issue_url": f"{pull.repo.api_url}/issues/{pull.number}",
        "user": user(pull.hub, comment.author),
        "body": comment.body,
        "author_association": "CONTRIBUTOR",
        "performed_via_github_app": None,
        "reactions": _reactions(url),
        "created_at": stamp(comment.created_at),
        "updated_at": stamp(comment.updated_at),
    }


def short_commit(sha):
    person = {"name": "Stand-in", "email": "stand-in@example.com"}
    fields = {"message": "Change", "timestamp": LONG_AGO, "author": person, "committer": person}
    return {"id": sha, "tree_id": sha, **fields}


def commit(repo, sha, parents=(), message="Change"):
    url = f"{repo.api_url}/commits/{sha}"
    nobody = {"author": None, "committer": None}
    details = {"url": url, "message": message, "comment_count": 0}
    return {
        **nobody,
        **links(url, "html comments"),
        "url": url,
        "sha": sha,
        "node_id": f"C_{sha}",
        "commit": {**nobody, **details, "tree": {"sha": sha, "url": url}},
        "parents": [{"sha": parent, "url": url} for parent in parents],
    }


def content(repo, path, kind, size=0):
    url = f"{repo.api_url}/contents/{path}"
    return {
        **dict.fromkeys(["git_url", "html_url", "download_url"]),
        "type": kind,
        "size": size,
        "name": path.rpartition("/")[2],
        "path": path,
        "sha": "0" * 40,
        "url": url,
        "_links": {"git": None, "html": None, "self": url},
    }
