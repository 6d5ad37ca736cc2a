"""Matches the cases of one test function whose parameters have changed."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from passblame.compare.identity import function_of

MAX_PLACES = 20  # of a new or dropped parameter among the others
NOT_RUN = 4  # the lowest rank of a case that gave no answer

Words = tuple[str, ...]


class Case(NamedTuple):
    rank: int  # equal for cases that went alike, and the lower the worse
    values: Words


def parents(base: Mapping[str, Case], head: Mapping[str, Case]) -> dict[str, str]:
    """Base's case for each of head's. Values come first, since `[dtype0]` is only a place."""
    by_value = all(any(case.values for case in side.values()) for side in (base, head))
    old, new, found = dict(base), dict(head), dict[str, str]()

    def words(id: str, case: Case) -> Words:
        return case.values if by_value else _words(id)

    def take(pairs: Mapping[str, str]) -> None:
        found.update(pairs)
        for heir, parent in pairs.items():
            del new[heir]
            old.pop(parent, None)

    take(_by(old, new, lambda id, case: (id, words(id, case))))
    take(_by(old, new, words))
    if old and new:
        take(_but_for_a_parameter(old, new, words))
    # A new case that is skipped has lost nothing.
    new = {id: case for id, case in new.items() if case.rank < NOT_RUN or id in old or not by_value}
    take(_by(old, new, lambda id, case: id))
    # The others were replaced. Like is held against like, so that one more failure shows.
    take(_by(old, new, lambda id, case: None))
    return found


def _by(
    old: Mapping[str, Case], new: Mapping[str, Case], key: Callable[[str, Case], Hashable]
) -> dict[str, str]:
    groups: dict[Hashable, tuple[list[str], list[str]]] = {}
    for side, cases in enumerate((new, old)):
        for _, id in sorted((case.rank, id) for id, case in cases.items()):
            groups.setdefault(key(id, cases[id]), ([], []))[side].append(id)
    return {heir: parent for both in groups.values() for heir, parent in zip(*both, strict=False)}


def _but_for_a_parameter(
    old: Mapping[str, Case], new: Mapping[str, Case], words: Callable[[str, Case], Words]
) -> dict[str, str]:
    def agreement(found: dict[str, str]) -> tuple[int, int]:
        return len(found), sum(new[heir].rank == old[id].rank for heir, id in found.items())

    # One that passed stands for those that a dropped parameter merges: they can hide nothing.
    ranked = sorted(old, key=lambda id: (old[id].rank < NOT_RUN, old[id].rank, id))
    before = {id: words(id, old[id]) for id in ranked}
    after = {id: words(id, new[id]) for id in sorted(new)}
    places = range(min(MAX_PLACES, max(map(len, (*before.values(), *after.values())))) + 1)
    added = (dict(_less_a_parameter(after, before, at)) for at in places)
    dropped = ({b: a for a, b in _less_a_parameter(before, after, at)} for at in places)
    return max((*added, *dropped), key=agreement)


def _words(id: str) -> Words:
    parameters = id[len(function_of(id)) + 1 : -1]
    return tuple(parameters.split("-")) if parameters else ()


def _less_a_parameter(
    longer: Mapping[str, Words], shorter: Mapping[str, Words], at: int
) -> Iterator[tuple[str, str]]:
    by_words = {words: id for id, words in shorter.items()}
    lengths = sorted({len(words) for words in by_words}, reverse=True)
    for id, words in longer.items():
        cuts = (words[:at] + words[at + len(words) - n :] for n in lengths if at <= n < len(words))
        if match := next((by_words[cut] for cut in cuts if cut in by_words), None):
            yield id, match
