"""The names that files are saved under. An artifact's own is only the hash of its content."""

import re

from passblame.results.archive import ARTIFACT_NAME

_STEMS = {
    "bundle": "reproducer",
    "before": "ir-before-pass",
    "after": "ir-after-pass",
    "passes": "pass-diffs",
    "perfetto": "trace-for-perfetto",
    "timelines": "trace-timelines",
}
_ROLES = {"zip": "bundle", "json": "passes", "json.gz": "perfetto", "html": "timelines"}
_MAX_WORD = 60


def artifact_name(name: str, role: str = "") -> str:
    """`role` may come from an address, so it only chooses a stem. With none, the suffix does."""
    if not ARTIFACT_NAME.fullmatch(name):
        return name
    digest, dot, suffix = name.partition(".")
    stem = _STEMS.get(role or _ROLES.get(suffix, ""), "artifact")
    return f"{stem}-{digest[:8]}{dot}{suffix}"


def file_name(*words: object) -> str:
    """Safe in a header, a shell and any file system, whatever the words hold."""
    plain = (re.sub(r"[^A-Za-z0-9_.]+", "-", str(word))[:_MAX_WORD].strip("-.") for word in words)
    return "-".join(filter(None, plain))
