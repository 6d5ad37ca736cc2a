"""Matches the cases of one test function whose parameters have changed."""

from collections.abc import Iterator, Mapping

from passblame.compare.identity import function_of

MAX_PLACES = 20  # of a new or dropped parameter among the others

Words = tuple[str, ...]


def parents(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, str]:
    """Base's case for each of head's. The values are ranks, equal for cases that went alike."""
    if not (old and new):
        return {}

    def agreement(found: dict[str, str]) -> tuple[int, int]:
        return len(found), sum(new[heir] == old[parent] for heir, parent in found.items())

    # One that passed stands for those that a dropped parameter merges: they can hide nothing.
    ranked = sorted(old, key=lambda id: (old[id] < 4, old[id], id))
    before, after = {id: _words(id) for id in ranked}, {id: _words(id) for id in sorted(new)}
    places = range(min(MAX_PLACES, max(map(len, (*before.values(), *after.values())))) + 1)
    added = (dict(_less_a_parameter(after, before, at)) for at in places)
    dropped = ({b: a for a, b in _less_a_parameter(before, after, at)} for at in places)
    found = max((*added, *dropped), key=agreement)
    # The others were renamed, or replaced. Like is held against like, so one more failure shows.
    left = sorted(old.keys() - set(found.values()), key=lambda id: (old[id], id))
    come = sorted(new.keys() - found.keys(), key=lambda id: (new[id], id))
    return found | dict(zip(come, left, strict=False))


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
