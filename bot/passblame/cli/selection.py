"""`triage --select`: what the working folder or a commit changes, as git has it."""

import os
from pathlib import Path

from passblame.config import Config
from passblame.environments.git import ask_git
from passblame.phases import selection
from passblame.spec import Side


def changes_between(top: Path, config: Config, base: Side, head: Side) -> selection.Changes | None:
    if base.commit is None or base.recipe != head.recipe:
        return None
    commits = [side.commit for side in (base, head) if side.commit]
    edited = ask_git(top, "diff", "--name-only", "--no-renames", "-z", *commits, "--")
    new = "" if head.commit else ask_git(top, "ls-files", "-z", "--others", "--exclude-standard")
    if edited is None or new is None:
        return None

    def content(side: Side, path: str) -> bytes | None:
        if side.commit is None:
            return (top / path).read_bytes() if (top / path).is_file() else None
        text = ask_git(top, "cat-file", "blob", f"{side.commit}:{path}")
        return None if text is None else os.fsencode(text)

    # Python makes these from the others, whether or not git is told to ignore them.
    paths = [path for path in (edited + new).split("\0") if path and "__pycache__/" not in path]
    return selection.trace(config, paths, lambda path: (content(base, path), content(head, path)))
