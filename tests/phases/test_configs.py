"""What head adds to a tuner is validated, and a known bad config hides no other."""

from dataclasses import replace

import pytest

from passblame.bisection.inquiry import Point
from passblame.bisection.probing import probe_job
from passblame.bisection.target import Target, look_for
from passblame.compare import compare
from passblame.phases import Rules
from passblame.phases.configs import MORE_LAUNCHES
from passblame.report import CellResult, Report, View, render
from passblame.spec import Recipe
from passblame_runner.records import UNRESTORED, Kind, Problem, Site, config_id
from tests.phases.driving import SIDES, SPEC, drive, planned
from tests.results.samples import TEST, launch, miscompile, section

KERNEL = launch().kernel
SITE = Site("pool_kernel", "tl.store(y + i, x)", argument="y")


def names(*sizes, parameter="BLOCK"):
    return tuple(f"{parameter}={size}, num_warps=4" for size in sizes)


def tuned(*problems, whole=(16,), source=(32, 64), left=(), unfit=(), **fields):
    lists = {"configs": whole, "configs_source_only": source}
    lists |= {"configs_left_out": left, "configs_unfit": unfit}
    parameter = fields.pop("parameter", "BLOCK")
    return launch(
        *problems, **{k: names(*v, parameter=parameter) for k, v in lists.items()}, **fields
    )


def overrun(*sizes, fault="out-of-bounds-write", **naming):
    configs = names(*sizes, **naming)
    return Problem(Kind.KERNEL_FAULT, "writes past `y`", fault=fault, site=SITE, configs=configs)


def base(*launches):
    return section(*launches, side="base")


def found(comparison):
    return [(each.basis, each.configs) for each in comparison.findings]


ADDED = section(tuned(source=(32, 64, 128)))
ASKING = f"--passblame-validate={config_id(KERNEL, *names(128))}"


def test_only_a_config_that_head_adds_and_has_not_validated_calls_for_a_job():
    assert planned(base(tuned()), section(tuned(whole=(64,), source=(16,)))) is None
    assert planned(base(tuned()), section(tuned(whole=(16, 128)))) is None
    assert planned(None, ADDED) is None
    job = planned(base(tuned()), ADDED).spec
    assert (job.sides, job.only_tests, job.pytest_args) == (SIDES[1:], (TEST,), (ASKING,))


def test_a_call_that_took_the_winner_unseen_is_run_with_the_added_config_too():
    later = tuned(source=(), test="tests/test_pool.py::test_later")
    job = planned(base(tuned(), later), section(tuned(whole=(16, 128)), later)).spec
    assert (job.only_tests, job.pytest_args) == ((later.test,), (ASKING,))


def test_many_tests_of_one_config_are_cut_and_no_config_is():
    tests = [f"tests/test_pool.py::test_sizes[{n}]" for n in range(2 * MORE_LAUNCHES)]
    head = [tuned(source=(128,), test=test) for test in tests]
    head[-1] = tuned(source=(256,), test=tests[-1])
    job = planned(base(*(tuned(test=test) for test in tests)), section(*head))
    assert len(job.retry.tests) == MORE_LAUNCHES + 1 and tests[-1] in job.retry.tests


def test_a_miscompile_of_the_added_config_is_new_and_its_command_shows_it():
    again = section(tuned(miscompile(configs=names(128)), whole=(16, 128)))
    comparison, jobs = drive(base(tuned()), ADDED, configs=(again,))
    assert (list(jobs), found(comparison)) == (["configs"], [("right-on-base", names(128))])
    text = render(Report((CellResult("default", comparison),)), View.TEXT)
    assert "Config: BLOCK=128, num_warps=4." in text and ASKING in text


@pytest.mark.parametrize("again", [tuned(whole=(16, 128)), tuned(unfit=(128,))])
def test_an_added_config_that_is_right_or_cannot_launch_is_quiet(again):
    comparison, _ = drive(base(tuned()), ADDED, configs=(section(again),))
    assert (comparison.verdict, comparison.coverage.configs["source_only"]) == ("clean", 2)


@pytest.mark.parametrize("left", [(), (section(tuned(left=(128,), configs_reason="inline PTX")),)])
def test_an_added_config_that_stays_unjudged_is_not_clean_until_accepted(left):
    comparison, _ = drive(base(tuned()), ADDED, configs=left)
    (finding,) = comparison.findings
    assert (comparison.verdict, finding.problem.fault) == ("inconclusive", "config-not-judged")
    assert ("inline PTX" if left else "did not get that far") in finding.problem.message
    accepted, _ = drive(base(tuned()), ADDED, None, Rules({finding.id: "seen"}), configs=left)
    text = render(Report((CellResult("default", accepted),)), View.TEXT)
    assert accepted.verdict == "clean" and "but 1 autotune config not judged" in text


def test_a_config_that_neither_side_judges_is_only_said():
    comparison = compare(base(tuned(left=(8,))), section(tuned(left=(8,))))
    assert (comparison.verdict, comparison.coverage.configs["not_judged"]) == ("clean", 1)


@pytest.mark.parametrize(("on_base", "basis"), [(True, "wrong-on-base"), (False, "right-on-base")])
def test_base_validates_a_config_that_only_head_happened_to(on_base, basis):
    wrong = miscompile(configs=names(64))
    head = tuned(wrong, whole=(16, 64), source=(32,))
    again = base(tuned(*[wrong] * on_base, whole=(16, 64), source=(32,))), section(head)
    assert found(compare(base(tuned()), section(head))) == [("base-not-judged", names(64))]
    comparison, jobs = drive(base(tuned()), section(head), configs=again)
    assert (jobs["configs"].sides, found(comparison)) == (SIDES, [(basis, names(64))])


@pytest.mark.parametrize(
    ("before", "after", "want"),
    [
        (tuned(overrun(64)), tuned(overrun(64)), ("wrong-on-base", names(64))),
        (tuned(overrun(64)), tuned(overrun(32, 64)), ("other-config", names(32))),
        (tuned(overrun(64)), tuned(overrun(128), source=(128,)), ("other-config", names(128))),
        (tuned(overrun(64)), tuned(source=(32,)), ("right-on-head", names(64))),
        (tuned(overrun(64)), tuned(source=(), left=(64,)), ("head-not-judged", names(64))),
        # The fault of every config is the kernel's, as is that of a kernel that was not tuned.
        (
            tuned(overrun(16, 32, 64)),
            tuned(overrun(16, 128), source=(128,)),
            ("wrong-on-base", names(16, 128)),
        ),
        (launch(overrun()), tuned(overrun(16, 32, 64)), ("wrong-on-base", names(16, 32, 64))),
        (
            tuned(overrun(64)),
            tuned(overrun(64, parameter="TILE"), parameter="TILE"),
            ("wrong-on-base", names(64, parameter="TILE")),
        ),
    ],
)
def test_old_covers_only_the_configs_that_had_it(before, after, want):
    findings = compare(base(before), section(after)).findings
    assert [(f.basis, f.configs) for f in findings if f.kind is Kind.KERNEL_FAULT] == [want]


def test_accepting_a_bad_config_accepts_no_other():
    def ids(*sizes, **rules):
        head = section(tuned(overrun(*sizes), source=(32, 64, 128)))
        comparison = compare(base(tuned(overrun(64))), head, **rules)
        return {each.id: "known" for each in comparison.findings}, comparison.verdict

    known = ids(64)[0] | ids(64, 128)[0]
    assert ids(64, 128, accepted=known)[1] == "clean"
    assert ids(64, 32, accepted=known)[1] == ids(32, 64, 128, accepted=known)[1] == "regressed"


def test_a_retry_in_which_base_shows_its_own_bad_config_excuses_no_other():
    before, after = base(tuned(overrun(64))), section(tuned(overrun(32, 64)))
    comparison = compare(before, after, base_retries=[before], head_retries=[after])
    assert found(comparison) == [("other-config", names(32))]


def test_an_unrestored_argument_is_old_whichever_test_tunes_first():
    other, fault = "tests/test_pool.py::test_other", overrun(16, 32, 64, fault=UNRESTORED)
    before = base(tuned(fault), tuned(source=(), test=other))
    after = section(tuned(source=()), tuned(fault, test=other))
    assert compare(before, after).verdict == "clean"


def test_a_probe_validates_the_config_and_is_not_cleared_without_it():
    head = section(tuned(miscompile(configs=names(128)), whole=(16, 128)))
    target = Target.of(compare(base(tuned()), head).findings[0], head)
    point = Point("c" * 40, Recipe())
    assert probe_job(SPEC, "2", target, point, point).pytest_args == (ASKING,)
    right = section(replace(head.launches[0], problems=(), verdict=tuned().verdict))
    assert [look_for(target, e).sight for e in (head, ADDED, right)] == [
        "wrong",
        "unknown",
        "right",
    ]
