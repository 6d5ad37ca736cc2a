import base64
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from passblame.environments import SetupError
from passblame.environments.git import Remote, check_out, copy_working_folder
from tests.environments.projects import commit, git, write


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_submodule(tmp_path):
    commit(tmp_path / "library", {"lib.py": "one"})
    source = tmp_path / "source"
    commit(source, {"a": ""})
    git(source, "-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendor/lib")
    return source, commit(source, {})


def test_the_source_is_left_as_it_was_even_from_a_hook(tmp_path, monkeypatch):
    source = tmp_path / "source"
    first = commit(source, {"a": "one"})
    commit(source, {"a": "two"})
    git(write(source, {"a": "staged"}), "add", "a")
    before = contents(source)
    monkeypatch.setenv("GIT_INDEX_FILE", str(source / ".git/index"))
    monkeypatch.setenv("GIT_DIR", str(source / ".git"))
    check_out(Remote(str(source)), first, tmp_path / "side", trusted=True)
    assert (tmp_path / "side/a").read_text() == "one"
    assert contents(source) == before


def test_a_missing_commit_or_source_is_named(tmp_path):
    commit(tmp_path / "source", {"a": ""})
    with pytest.raises(SetupError, match="has no commit aaaa"):
        check_out(Remote(str(tmp_path / "source")), "a" * 40, tmp_path / "one", trusted=False)
    with pytest.raises(SetupError, match=r"could not fetch from .*nowhere"):
        check_out(Remote(str(tmp_path / "nowhere")), "a" * 40, tmp_path / "two", trusted=False)


def test_submodules_come_from_the_source_or_their_url(tmp_path):
    source, head = with_submodule(tmp_path)
    git(tmp_path, "clone", "-q", "--bare", "source", "bare.git")
    check_out(Remote(str(source)), head, tmp_path / "one", trusted=False)
    check_out(Remote(str(tmp_path / "bare.git")), head, tmp_path / "two", trusted=True)
    assert [(tmp_path / s / "vendor/lib/lib.py").read_text() for s in ("one", "two")] == ["one"] * 2


def test_tested_code_cannot_name_this_machine_s_repositories(tmp_path):
    _, head = with_submodule(tmp_path)
    git(tmp_path, "clone", "-q", "--bare", "source", "bare.git")
    with pytest.raises(SetupError, match=r"submodule vendor/lib: .* is not an https URL"):
        check_out(Remote(str(tmp_path / "bare.git")), head, tmp_path / "side", trusted=False)


def test_a_fork_s_commit_comes_over_http_and_the_token_stays_behind(tmp_path):
    source, head = with_submodule(tmp_path)
    git(source, "update-ref", "refs/pull/1/head", head)
    git(source, "update-ref", "refs/heads/main", f"{head}~1")
    for name in ("source", "library"):
        git(tmp_path, "clone", "-q", "--mirror", name, f"served/{name}")
        git(tmp_path / "served" / name, "update-server-info")
    seen = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            seen.add((self.path.split("/")[1], self.headers["Authorization"]))

    handler = functools.partial(Handler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        remote = Remote(f"http://127.0.0.1:{server.server_port}/source", token="hush-hush")
        try:
            check_out(remote, head, tmp_path / "side", trusted=False)
        finally:
            server.shutdown()
    encoded = base64.b64encode(b"x-access-token:hush-hush")
    assert seen == {("source", f"Basic {encoded.decode()}"), ("library", None)}
    assert (tmp_path / "side/vendor/lib/lib.py").exists()
    left = b"".join(contents(tmp_path / "side").values())
    assert b"hush-hush" not in left and encoded not in left


def test_a_copy_of_the_working_folder_has_its_edits_but_not_its_builds(tmp_path):
    source = tmp_path / "source"
    commit(source, {".gitignore": "build/", "a": "one", "gone": ""})
    (write(source, {"a": "edited", "new": "", "build/x": ""}) / "gone").unlink()
    copy_working_folder(source, tmp_path / "copy")
    assert sorted(path.name for path in (tmp_path / "copy").iterdir()) == [".gitignore", "a", "new"]
    assert (tmp_path / "copy/a").read_text() == "edited"
