"""Laws of the comparison, on seeded random runs."""

import random
from dataclasses import replace

import pytest

from passblame.compare import compare
from passblame_runner.records import Outcome, Test, Verdict
from tests.results.samples import crash, fault, launch, miscompile, section

PROBLEMS = [miscompile(), miscompile("other"), crash(), fault(), fault("race")]


def random_run(chance, same_rows=False):
    """With `same_rows`, every run has the same tests and launches, all of them judged."""
    records = []
    for number in range(4):
        id = f"t{number % 2}.py::test_{number}"
        if not same_rows and chance.random() < 0.2:
            continue
        outcomes = [Outcome.PASSED] * 3 + ([Outcome.FAILED] if same_rows else list(Outcome))
        records.append(Test(id, chance.choice(outcomes), chance.choice(["assert 0", "KeyError"])))
        for ordinal in range(2 if same_rows else chance.randrange(3)):
            row = launch(test=id, kernel=f"k.k{ordinal}", ordinal=ordinal)
            if chance.random() < 0.3:
                problems = tuple(chance.sample(PROBLEMS[1:] if same_rows else PROBLEMS, 1))
                row = replace(row, verdict=Verdict.FAULTY, problems=problems)
            elif not same_rows and chance.random() < 0.2:
                row = replace(row, verdict=Verdict.NOT_JUDGED)
            if not same_rows and chance.random() < 0.2:
                row = replace(row, shapes=("other",))
            records.append(row)
    return section(*records, cut_off=not same_rows and chance.random() < 0.1)


def rows(comparison, status):
    return {
        (finding.id, test)
        for finding in comparison.findings
        for test in (
            finding.tests if finding.status == status else finding.elsewhere.get(status, ())
        )
    }


@pytest.fixture
def chances():
    return map(random.Random, range(400))


def test_a_run_against_itself_has_only_existing_findings(chances):
    for chance in chances:
        run = random_run(chance)
        comparison = compare(run, run)
        assert {finding.status for finding in comparison.findings} <= {"existing"}
        assert comparison.verdict != "regressed"


def test_swapping_the_sides_swaps_new_and_fixed(chances):
    seen = 0
    for chance in chances:
        a, b = random_run(chance, same_rows=True), random_run(chance, same_rows=True)
        there = compare(a, b)
        # A test that fails on both sides, each in its own way, is new both ways.
        both = {test.id for test in a.tests if test.outcome is Outcome.FAILED}
        new = {row for row in rows(there, "new") if "failure" not in row[0] or row[1] not in both}
        assert {test for _, test in new} == {test for _, test in rows(compare(b, a), "fixed")}
        seen += len(rows(compare(a, b), "new"))
    assert seen > 400


def test_what_is_fixed_one_way_is_new_the_other(chances):
    for chance in chances:
        a, b = random_run(chance), random_run(chance)
        fixed, new = rows(compare(a, b), "fixed"), rows(compare(b, a), "new")
        # A failure may fold into a problem of a launch that only one side has.
        if {test.id for test in a.tests} == {test.id for test in b.tests}:  # or some are renamed
            assert {test for _, test in fixed} <= {test for _, test in new}


def test_the_order_of_records_is_irrelevant(chances):
    def shuffled(run, chance):
        tests, launches = (chance.sample(each, len(each)) for each in (run.tests, run.launches))
        return replace(run, tests=tuple(tests), launches=tuple(launches))

    for chance in chances:
        a, b = random_run(chance), random_run(chance)
        assert compare(a, b) == compare(shuffled(a, chance), shuffled(b, chance))


def test_nothing_bad_on_head_goes_unreported(chances):
    for chance in chances:
        base, head = random_run(chance), random_run(chance)
        comparison = compare(base, head)
        bad = {each.test for each in head.launches if each.problems}
        bad |= {test.id for test in head.tests if test.outcome is Outcome.FAILED}
        statuses = ("new", "suspected", "existing")
        assert bad <= {test for status in statuses for _, test in rows(comparison, status)}
        assert len({finding.id for finding in comparison.findings}) == len(comparison.findings)
        if comparison.verdict == "clean":
            assert base.complete and head.complete and comparison.coverage.judged
            assert not rows(comparison, "new") | rows(comparison, "suspected")


def test_with_no_base_every_finding_is_new_and_can_be_accepted(chances):
    for chance in chances:
        head = random_run(chance)
        findings = compare(None, head).findings
        assert all(finding.status == "new" for finding in findings)
        accepted = {finding.id: "" for finding in findings}
        assert compare(None, head, accepted=accepted).verdict != "regressed"
