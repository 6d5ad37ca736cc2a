"""The mutation benchmark draws the same, sound mutants everywhere."""

import ast
from collections import Counter

import pytest

from benchmarks.mutants.rules import FAMILIES
from benchmarks.mutants.score import recorded_mutants
from benchmarks.mutants.selection import COUNT, draw, originals


@pytest.fixture(scope="module")
def mutants():
    return draw()


def test_the_seed_decides_which_are_drawn(mutants):
    assert draw(count=30) == mutants[:30]
    assert draw(seed=1, count=30) != mutants[:30]


def test_each_parses_to_a_program_of_its_own(mutants):
    everything = originals() + mutants
    assert len({mutant.id for mutant in everything}) == len(everything)
    assert len({ast.dump(ast.parse(mutant.source)) for mutant in everything}) == len(everything)


def test_no_test_is_mutated(mutants):
    tests = {original.kernel: original.source.partition("def test_")[2] for original in originals()}
    assert all(mutant.source.endswith(tests[mutant.kernel]) for mutant in mutants)


def test_every_family_rule_and_kernel_is_drawn(mutants):
    assert len(mutants) == COUNT
    families = Counter(mutant.family for mutant in mutants)
    assert all(families[family] >= 30 for family in FAMILIES)
    assert {mutant.rule for mutant in mutants} == {
        rule.__name__ for rules in FAMILIES.values() for rule in rules
    }
    assert {mutant.kernel for mutant in mutants} == {original.kernel for original in originals()}


def test_an_oracle_of_other_sources_is_refused():
    with pytest.raises(SystemExit, match="such as softmax: record the oracle again"):
        recorded_mutants({"seed": 0, "count": 0, "results": {"softmax": {"digest": "0"}}})
