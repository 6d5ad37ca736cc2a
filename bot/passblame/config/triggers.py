"""Whether a pull request gets a run without being asked."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from passblame.config.model import Config


def why_skipped(
    config: Config, *, draft: bool, labels: Iterable[str], paths: Iterable[str] | None
) -> str | None:
    """None when it should run, else the reason as a clause of plain text.

    `paths` are the changed files, with both names of a renamed one, or None when the whole list is
    not known: then the path filters let it run.
    """
    triggers = config.triggers
    present = {label.casefold() for label in labels}
    if draft and not triggers.drafts:
        return "it is a draft"
    for label in triggers.ignore_labels:
        if label.casefold() in present:
            return f"it has the label {label}"
    if triggers.labels and not present & {label.casefold() for label in triggers.labels}:
        return f"it lacks the label {' or '.join(triggers.labels)}"
    if paths is None or not (triggers.paths or triggers.ignore_paths):
        return None
    pins = config.requirement_files
    for path in paths:
        watched = not triggers.paths or path in pins or is_listed(path, triggers.paths)
        if watched and not is_listed(path, triggers.ignore_paths):
            return None
    return "it changes no watched path"


def is_listed(path: str, patterns: Sequence[str]) -> bool:
    """As in Actions, the last pattern that matches decides, and a leading `!` takes back."""
    for pattern in reversed(patterns):
        if _matches(path.split("/"), pattern.removeprefix("!")):
            return not pattern.startswith("!")
    return False


def _matches(parts: list[str], pattern: str) -> bool:
    """Whether the pattern names this file or a folder above it. Never backtracks."""
    reached = {0}  # how many parts of the path the pattern so far can stand for
    for piece in pattern.split("/"):
        if piece in ("", "."):
            continue
        if piece.startswith("**") and reached:
            reached = set(range(min(reached), len(parts) + 1))
        if piece != "**":
            reached = {n + 1 for n in reached if n < len(parts) and fnmatchcase(parts[n], piece)}
    return bool(reached)
