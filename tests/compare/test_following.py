"""What is, and what is not, the same test, kernel or fault after an edit."""

from dataclasses import replace

import pytest

from passblame.compare import compare
from passblame_runner.records import Definition, Location, Site, Source
from tests.compare.test_compare import run, told
from tests.results.samples import TEST, failed, fault, launch, passed, skipped

READ = fault(statement="x = tl.load(bias + i)")
CHECK = Site("test_no_events", "assert_close(out, ref)", 0, "a.0")
MISSED = "AssertionError: Greatest absolute difference: 0.5 at index (3,)"
POOL = Source("kernels.py", kernels=(Definition("pool_kernel", "pool", "x, n"),))


def cases(*tests):
    """Each is a way to write a record, and the value of a parameter that has a place for its id."""
    return run(
        *(replace(how(f"{TEST}[dtype{n}]"), values=(v,)) for n, (how, v) in enumerate(tests))
    )


def test_cases_are_known_by_their_values():
    base = cases((passed, "f32"), (skipped, "f8"), (failed, "bf16"))
    more = cases((skipped, "f64"), (passed, "f32"), (skipped, "f8"), (failed, "bf16"))
    assert told(compare(base, more)) == "existing test-failure"
    shifted = compare(cases((failed, "bf16"), (passed, "f32")), cases((failed, "f32")))
    assert told(shifted).startswith("new test-failure")
    assert compare(base, cases((skipped, "f32"), (passed, "f64"))).verdict == "inconclusive"


@pytest.mark.parametrize("case", ["", "[a-b]"])
def test_a_subtest_goes_the_way_of_its_test(case):
    test, values = TEST + case, ("ab",) if case else ()
    subtest = replace(passed(f"{test[:-1]}-c]" if case else f"{test}[c]"), values=(*values, "c"))
    fails, skips = (replace(how(test), values=values) for how in (failed, skipped))
    assert compare(run(fails, subtest), run(skips)).verdict == "inconclusive"
    broken = compare(run(replace(passed(test), values=values), subtest), run(fails))
    assert (told(broken), broken.lost.vanished) == ("new test-failure", ())


def test_a_rewritten_statement_keeps_its_fault_unless_that_grows():
    def against(statement, count):
        problem = fault(statement=statement)
        head = replace(problem, message=problem.message.replace("28", count))
        known = {each.id: "old" for each in compare(None, run(launch(READ))).findings}
        return compare(run(launch(READ)), run(launch(head)), accepted=known).verdict

    assert against("x = tl.load(bias + i).to(tl.float32)", "28") == "clean"
    assert against("z = tl.load(bias + j)", "29") == "regressed"
    assert against(READ.site.statement, "6,300") == "regressed"


def test_a_known_fault_does_not_pass_to_a_kernel_that_has_come_to_look_the_same():
    def side(faulty):
        return run(
            *(launch(READ, kernel=k, body="bad") if k == faulty else launch(kernel=k) for k in "ab")
        )

    known = {each.id: "old" for each in compare(None, side("a")).findings}
    for base in (side("a"), side(None)):
        assert compare(base, side("b"), accepted=known).verdict == "regressed"


def test_an_edited_test_that_fails_on_the_same_values_fails_as_before():
    base = run(failed(message=MISSED, site=CHECK, body="old"))
    edited = failed(message=MISSED, site=Site("test_no_events", "check(out)", 0, "b.0"), body="new")
    assert told(compare(base, run(edited))) == "existing test-failure"
    other = replace(edited, message=MISSED.replace("0.5", "0.6"))
    assert told(compare(base, run(other))) == "new test-failure"


def test_failing_in_an_earlier_round_of_a_loop_is_new():
    base = run(launch(), launch(ordinal=1), failed(message=MISSED, site=CHECK))
    head = run(launch(), failed(message=MISSED.replace("0.5", "0.6"), site=CHECK))
    assert told(compare(base, head)) == "new test-failure"


@pytest.mark.parametrize(("path", "findings"), [("tests/utils.py", 2), ("ops/pool.py", 1)])
def test_only_the_library_s_errors_fold_across_tests(path, findings):
    def failure(name):
        site = Site(name, f"check({name}) > raise ValueError(gap)", 0, "a.0 > b.0")
        return failed(f"t.py::{name}", "ValueError: 3", site=site, location=Location(path, 9))

    assert len(compare(None, run(failure("test_a"), failure("test_b"))).findings) == findings


def test_a_kernel_that_a_passing_test_ceases_to_launch_is_lost_unless_it_is_deleted():
    base = run(launch(body="pool"), POOL)
    (lost,) = compare(base, run(passed(), POOL)).findings
    assert (lost.problem.fault, lost.kernel) == ("untested-kernel", "kernels.pool_kernel")
    assert compare(base, run(passed(), Source("other.py"))).findings == ()


@pytest.mark.parametrize(
    ("gone", "before", "after", "verdict"),
    [
        ("test_x", ["test_x"], [], "clean"),
        ("test_x", ["test_x"], ["test_x"], "inconclusive"),
        ("test_x", ["test_x"], ["_test_x"], "inconclusive"),
        ("TestB::test_x", ["TestB", "TestB::test_x"], ["TestB", "TestB::test_x"], "inconclusive"),
        ("TestB::test_inherited", ["TestB"], ["TestB"], "inconclusive"),
        ("TestB::test_x", ["TestB", "TestB::test_x"], [], "clean"),
    ],
)
def test_a_test_that_is_still_in_the_code_is_not_gone(gone, before, after, verdict):
    other = passed("t.py::TestA::test_x")
    base = run(other, passed(f"t.py::{gone}"), Source("t.py", tuple(before)))
    assert compare(base, run(other, Source("t.py", tuple(after)))).verdict == verdict
