"""The search for a merge base, against its definition."""

import itertools
import random

import pytest

from passblame.github.ancestry import Ancestry
from passblame.github.errors import NotFound, TooLarge
from passblame.github.model import Commit


def reachable(parents, sha):
    found = [sha]
    for each in found:
        found += [parent for parent in parents[each] if parent not in found]
    return found


@pytest.mark.parametrize("seed", range(5))
def test_the_merge_base_is_a_best_common_ancestor_whatever_the_dates(seed):
    draw, parents = random.Random(seed), {}
    for number in range(25):
        parents[str(number)] = draw.sample([*parents][-6:], min(number, draw.choice([1, 1, 2])))

    def page(sha):
        first, *rest = reachable(parents, sha)
        listed = [first, *draw.sample(rest, min(2, len(rest)))]
        return [Commit(each, tuple(parents[each]), "") for each in listed]

    for base, head in itertools.combinations(parents, 2):
        common = {*reachable(parents, base)} & {*reachable(parents, head)}
        best = common - {parent for each in common for parent in parents[each]}
        assert Ancestry(page, base, head).merge_base in best


def test_with_no_answer_nothing_is_guessed():
    with pytest.raises(NotFound, match="no commit in common"):
        Ancestry(lambda sha: [Commit(sha, (), "")], "a", "b")
    with pytest.raises(TooLarge):
        Ancestry(lambda sha: [Commit(sha, (sha + "^",), "")], "a", "b")
