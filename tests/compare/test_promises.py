"""What a verdict promises, held over seeded projects and pull requests."""

import random

import pytest

from passblame.compare import compare
from passblame_runner.records import Outcome
from tests.compare.projects import changed, project, renamed


@pytest.fixture
def pulls():
    chances = map(random.Random, range(250))
    return [(base := project(chance), changed(base, chance), chance) for chance in chances]


def ran(function):
    results = function.cases.values() if function.collected else ()
    return any(each not in (Outcome.SKIPPED, Outcome.DESELECTED) for each in results)


def shown_faults(project):
    used = {key for each in project.functions.values() if ran(each) for key in each.kernels}
    return {
        (k, fault) for k in used if project.kernels[k].judged for fault in project.kernels[k].faults
    }


def failures(project):
    functions = (each for each in project.functions.values() if each.collected)
    return {(f.key, *case) for f in functions for case in f.cases.items() if type(case[1]) is tuple}


def harm(base, head):
    return (shown_faults(head) - shown_faults(base)) | (failures(head) - failures(base))


def unaccounted(base, head):
    checked = {
        key
        for each in head.functions.values()
        if each.collected and Outcome.PASSED in each.cases.values()
        for key in each.kernels
        if head.kernels[key].judged
    }
    for old in base.functions.values():
        for case in (case for case, result in old.cases.items() if result is Outcome.PASSED):
            new = head.functions.get(old.key)
            if new is None or case not in new.cases:
                yield from (key for key in old.kernels if key in head.kernels.keys() - checked)
            elif not new.collected or new.cases[case] is not Outcome.PASSED:
                yield case
            else:
                yield from (key for key in old.kernels if not head.kernels[key].judged)


def known_in(project):
    return {each.id: "known" for each in compare(None, project.records()).findings}


def test_clean_means_that_all_that_passed_on_base_is_accounted_for(pulls):
    clean = blocked = 0
    for base, head, _ in pulls:
        lost = [*unaccounted(base, head)]
        verdict = compare(base.records(), head.records()).verdict
        assert not (lost and verdict == "clean")
        clean, blocked = clean + (verdict == "clean"), blocked + bool(lost)
    assert min(clean, blocked) > 40


def test_no_known_or_existing_fault_hides_another(pulls):
    harmful = 0
    for base, head, chance in pulls:
        if harm(base, head):
            harmful += 1
            for each in (head, renamed(head, chance)):
                found = compare(base.records(), each.records(), accepted=known_in(base))
                assert found.verdict == "regressed"
    assert harmful > 40


def test_with_no_base_known_covers_only_what_it_was_taken_from(pulls):
    for base, head, _ in pulls:
        ways = [{(key, result) for key, _, result in failures(side)} for side in (head, base)]
        if shown_faults(head) - shown_faults(base) or ways[0] - ways[1]:
            assert compare(None, head.records(), accepted=known_in(base)).verdict == "regressed"


def test_accepting_one_finding_leaves_the_others_open(pulls):
    for base, head, _ in pulls:
        sides = base.records(), head.records()
        open_ids = {each.id for each in compare(*sides).findings if each.is_open}
        for id in open_ids:
            left = compare(*sides, accepted={id: "fine"}).findings
            assert {each.id for each in left if each.is_open} == open_ids - {id}


def test_renames_moves_and_new_parameters_alone_are_clean_and_keep_what_is_known(pulls):
    for base, _, chance in pulls:
        head = renamed(base, chance).records()
        found = compare(base.records(), head)
        assert (found.verdict, found.lost.vanished) == ("clean", ())
        assert {each.status for each in found.findings} <= {"existing"}
        assert compare(None, head, accepted=known_in(base)).verdict == "clean"


def test_renaming_changes_no_verdict(pulls):
    for base, head, chance in pulls:
        verdict = compare(base.records(), head.records()).verdict
        assert compare(base.records(), renamed(head, chance).records()).verdict == verdict
