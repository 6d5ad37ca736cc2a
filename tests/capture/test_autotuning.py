"""Every config of a tuner is checked, with a GPU and with none."""

import json

import pytest

from passblame_runner.records import Outcome
from tests.harness import RELEASES, TESTS, copy_suite, launches_of, outcome_of, run_suite

TUNED = TESTS / "capture" / "suites" / "tuned.py"
OVERRUN, WRONG, UNRESTORED = "out-of-bounds-write", "autotune-config", "autotune-unrestored"
FAULTS = {
    "test_one_config_overruns": (OVERRUN, [128]),
    "test_overruns_only_in_a_later_call": (OVERRUN, [128]),
    "test_pruned_by_what_is_not_in_the_key": (OVERRUN, [128]),
    "test_wrong_where_an_earlier_test_did_not_look": (WRONG, [32]),
    "test_one_config_leaves_values_for_the_next": (UNRESTORED, [32]),
    "test_one_config_is_less_precise": (WRONG, [1]),
    "test_zeroed_only_while_it_is_timed": (WRONG, [32]),
    "test_source_depends_on_warps": (OVERRUN, [64]),
    "test_subclass_overruns": (OVERRUN, [128]),
    "test_subclass_with_its_own_run_overruns": (OVERRUN, [128]),
    "test_one_config_is_wrong[sizes0]": (WRONG, [32]),
    "test_one_config_is_wrong[sizes1]": (WRONG, [32]),
    "test_in_place_unrestored": (UNRESTORED, [16, 32]),
    "test_in_place_unrestored_and_unchecked": (UNRESTORED, [16, 32]),
    "test_in_place_with_the_wrong_one_restored": (UNRESTORED, [16, 32]),
    "test_sum_split_by_one_config": (UNRESTORED, [32]),
}


def sizes(names):
    return [int(name.partition(",")[0].removeprefix("BLOCK=")) for name in names]


def faults(section):
    found = [(x.test.split("::")[1], p) for x in section.launches for p in x.problems]
    assert len(found) == len(dict(found))
    return {test: (problem.fault, sorted(sizes(problem.configs))) for test, problem in found}


def failed(section):
    return {test.id.split("::")[1] for test in section.tests if test.outcome is not Outcome.PASSED}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return copy_suite(TUNED, tmp_path_factory.mktemp("tuned"))


@pytest.fixture(scope="module")
def tuned(folder):
    return run_suite(folder)


def test_each_fault_names_its_configs_and_nothing_else_is_blamed(tuned):
    assert faults(tuned) == FAULTS


def test_a_test_that_a_gpu_would_fail_fails_and_the_cause_is_shown(tuned):
    shown = {x.test.split("::")[1] for x in tuned.launches for p in x.problems if p.fails_test}
    assert failed(tuned) == shown
    assert shown == {
        "test_one_config_is_wrong[sizes1]",
        "test_in_place_unrestored",
        "test_in_place_with_the_wrong_one_restored",
    }


def test_only_the_argument_that_is_read_again_is_named(tuned):
    (launch,) = launches_of(tuned, "test_in_place_unrestored_and_unchecked")
    assert launch.problems[0].site.argument == "weight"


def test_a_config_counts_for_what_was_done_to_it(tuned):
    (launch,) = launches_of(tuned, "test_heuristics_and_a_config_that_refuses")
    assert sizes(launch.configs) == [16, 128, 64]
    assert (sizes(launch.configs_source_only), sizes(launch.configs_unfit)) == ([32], [8])
    (launch,) = launches_of(tuned, "test_one_config_is_not_judged")
    assert (launch.verdict, sizes(launch.configs_left_out)) == ("agrees", [64])
    assert "%smid" in launch.configs_reason
    first, second = launches_of(tuned, "test_plain_output")
    assert (len(first.configs), len(second.configs), len(second.configs_offered)) == (3, 1, 6)
    (launch,) = launches_of(tuned, "test_the_call_is_not_made_again")
    assert sizes(launch.configs_left_out) == [32]


def test_no_cache_keeps_a_winner_that_was_never_timed(tuned, folder):
    assert {path.name: path.read_text() for path in folder.glob("*.json")} == {"at_exit.json": "0"}


@pytest.mark.full("the sweep over compiler releases")
@pytest.mark.parametrize("release", RELEASES)
def test_every_release_tunes_alike(tuned, tmp_path, release):
    section = run_suite(copy_suite(TUNED, tmp_path), triton=release)
    assert (faults(section), failed(section)) == (FAULTS, failed(tuned))


@pytest.mark.gpu
def test_on_a_gpu_the_tuner_times_and_every_config_is_validated(tmp_path):
    section = run_suite(copy_suite(TUNED, tmp_path), device="cuda")
    assert faults(section) == FAULTS
    assert outcome_of(section, "test_in_place_unrestored").outcome is Outcome.FAILED
    assert failed(section) <= FAULTS.keys()
    first, _ = launches_of(section, "test_plain_output")
    assert len(first.configs) == len(first.configs_offered) == 6
    assert 0 < json.loads((tmp_path / "own.json").read_text())[0] < 1
