"""A bare git repository, written without a work tree."""

import itertools
import os
import subprocess
from functools import cache
from pathlib import Path

_ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def files_of(folder):
    """A folder's files, in the form that commits take."""
    folder = Path(folder)
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not {".git", "__pycache__"} & set(path.relative_to(folder).parts)
    }


class Git:
    def __init__(self, path):
        self.path = path
        self.refs = {}
        self._seconds = itertools.count(1_700_000_000)  # so that no two commits are the same
        path.mkdir(parents=True)
        self.run("init", "--bare", "--quiet", "--template=", "--initial-branch=main")
        # What is asked of commits never changes, and a process costs milliseconds.
        self.ask = cache(self._ask)

    def run(self, *arguments, input=None, env=None):
        return subprocess.run(
            ["git", "--git-dir", self.path, *arguments],
            input=input,
            env={"PATH": os.environ["PATH"], **_ENVIRONMENT, **(env or {})},
            capture_output=True,
            check=True,
        ).stdout

    def _ask(self, *arguments):
        try:
            return self.run(*arguments)
        except subprocess.CalledProcessError:
            return None

    def commit(self, refs, parents, files, message="Change"):
        """`files` maps a path to its text, its bytes, or None to delete it."""
        script = [f"commit {refs[0]}", "mark :1"]
        script += [f"committer Stand-in <stand-in@invalid> {next(self._seconds)} +0000"]
        script += [f"data {len(message.encode())}", message]
        script += [f"{word} {sha}" for word, sha in zip(("from", "merge"), parents, strict=False)]
        stream = "\n".join(script).encode() + b"\n"
        for path, content in files.items():
            if content is None:
                stream += f"D {path}\n".encode()
                continue
            data = content.encode() if isinstance(content, str) else content
            mode = 100755 if data.startswith(b"#!") else 100644
            stream += f"M {mode} inline {path}\ndata {len(data)}\n".encode() + data + b"\n"
        stream += b"\n" + "".join(f"reset {ref}\nfrom :1\n\n" for ref in refs[1:]).encode()
        sha = self.run("fast-import", "--quiet", "--force", input=stream + b"get-mark :1\n")
        self.refs.update(dict.fromkeys(refs, sha.decode().strip()))
        return self.refs[refs[0]]

    def set_ref(self, ref, sha):
        if sha is None:
            self.run("update-ref", "-d", ref)
            del self.refs[ref]
        else:
            self.run("update-ref", ref, sha)
            self.refs[ref] = sha

    def resolve(self, name):
        sha = self.refs.get(f"refs/heads/{name}", name)
        if sha in self.refs.values():
            return sha
        found = self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", sha + "^{commit}")
        return found and found.decode().strip()

    def merge_base(self, first, second):
        found = self.ask("merge-base", first, second)
        return found and found.decode().strip()

    def log(self, base, head):
        """(commit, parents, subject) of `base..head`, oldest first."""
        lines = self.ask("log", "--reverse", "--format=%H%x00%P%x00%s", f"{base}..{head}")
        fields = (line.split("\0") for line in lines.decode().splitlines())
        return [(sha, parents.split(), subject) for sha, parents, subject in fields]

    def changes(self, base, head):
        """(status letter, path, earlier path) since the merge base."""
        words = iter(
            self.ask("diff", "--name-status", "-z", f"{base}...{head}").decode().split("\0")
        )
        changes = []
        while status := next(words)[:1]:
            earlier = next(words) if status == "R" else None
            changes.append((status, next(words), earlier))
        return changes

    def read(self, sha, path):
        return self.ask("cat-file", "blob", f"{sha}:{path}")

    def entries(self, sha, folder):
        """(name, whether it is a folder), or None when there is no such folder."""
        listing = self.ask("ls-tree", "-z", f"{sha}:{folder}")
        if listing is None:
            return None
        lines = listing.decode().split("\0")[:-1]
        return [(line.partition("\t")[2], line.split()[1] == "tree") for line in lines]

    def upload_pack(self, protocol, request=None):
        """One exchange of git's smart HTTP protocol. With no request, the greeting."""
        command = ["-c", "uploadpack.allowReachableSHA1InWant=true", "upload-pack"]
        command += ["--stateless-rpc", *(["--advertise-refs"] if request is None else [])]
        reply = self.run(*command, self.path, input=request, env={"GIT_PROTOCOL": protocol})
        if request is None and "version=2" not in protocol:
            return b"001e# service=git-upload-pack\n0000" + reply
        return reply
