"""Lines two pipelines up, as a path from all of head's passes to all of base's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from passblame_runner.compilers.stepped import Step


@dataclass(frozen=True)
class Link:
    """One pass, by its place in each pipeline that has it."""

    base: int | None
    head: int | None


def align(base: Sequence[Step], head: Sequence[Step]) -> list[Link]:
    old, new = [step.run.name for step in base], [step.run.name for step in head]
    links: list[Link] = []
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            links += map(Link, range(i1, i2), range(j1, j2))
        else:
            links += _unlike(old, range(i1, i2), new, range(j1, j2))
    return links


def _unlike(old: list[str], base: range, new: list[str], head: range) -> Iterator[Link]:
    """Base's own passes come first, so that a splice among these runs both sides' and not none."""
    for i in base:
        for j in head:
            if old[i] not in new and new[j] not in old and _renamed(old[i], new[j]):
                yield from _unlike(old, range(base.start, i), new, range(head.start, j))
                yield Link(i, j)
                yield from _unlike(old, range(i + 1, base.stop), new, range(j + 1, head.stop))
                return
    yield from (Link(i, None) for i in base)
    yield from (Link(None, j) for j in head)


def _renamed(old: str, new: str) -> bool:
    """Such as `allocate-shared-memory` and `allocate-shared-memory-nv`."""
    return f"-{old}-" in f"-{new}-" or f"-{new}-" in f"-{old}-"
