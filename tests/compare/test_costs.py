"""Findings from resources and timings, and the follow-up job that they call for."""

import pytest

from passblame.compare import Conclusion, Profiling, Status, compare
from passblame.compare.model import NO_PROFILING, Gap
from passblame.results import Results
from passblame_runner.records import Attribution, Kind, Owner, Pace, Problem, Trace, Untimed
from tests.pairing.samples import USUAL, by_pass, changed, follow_up, pair, timing
from tests.phases.driving import follow_up_of
from tests.results.samples import TEST, failed, launch, passed, section
from tests.traces.samples import sample, summary_of

PROFILE = Profiling(profile=True, asked=True)
SHUFFLES = changed(shuffles=17)


def sides(after, before=USUAL, old="3.8.0", device="cpu", **fields):
    base = section(launch(resources=before, inputs="i"), side="base", version=old, device=device)
    return base, section(launch(resources=after, **{"inputs": "i", **fields}), device=device)


def followed(base, head, *pairs, profiling=NO_PROFILING):
    return compare(base, head, profiling=profiling, follow_up=follow_up(base, head, *pairs))


def test_a_harmless_change_needs_no_follow_up():
    comparison = compare(*sides(changed(registers=70), old="3.7.1"))
    assert (comparison.verdict, follow_up_of(comparison)) == (Conclusion.CLEAN, None)


def test_a_loss_is_found_at_once_and_gets_its_pass_from_the_follow_up():
    base, head = sides(SHUFFLES, old="3.7.1")
    first = compare(base, head)
    (found,) = first.findings
    assert (found.kind, found.status, found.problem.culprit) == (Kind.RESOURCES, Status.NEW, None)
    assert found.change.attribution.owner is Owner.COMPILER
    assert follow_up_of(first) == ((TEST,), False, None)
    (found,) = followed(base, head, pair(resources_cause=by_pass())).findings
    assert found.problem.culprit.name == "tritongpu-coalesce"
    (found,) = compare(base, head, follow_up=Results(())).findings
    assert found.change.attribution.reason == "the follow-up job gave no answer"


def test_one_test_is_searched_for_the_many_that_share_a_cause():
    tests = [f"t.py::test[{n}]" for n in range(5)]
    base = section(*(launch(test=t, resources=USUAL) for t in tests), side="base")
    head = section(*(launch(test=t, resources=changed(shuffles=20 + len(t))) for t in tests))
    assert compare(base, head).tests_to_explain == (tests[0],)
    (found,) = followed(base, head, pair(tests[3], resources_cause=by_pass())).findings
    assert (found.tests[0], len(found.tests), bool(found.problem.culprit)) == (tests[3], 5, True)


def test_other_shapes_are_not_compared():
    assert not compare(*sides(SHUFFLES, shapes=("x: float32[8]",))).findings


def test_a_kernel_that_was_edited_is_not_nagged_for_doing_more():
    comparison = compare(*sides(changed(code="edited", shuffles=40, shared=90_000, blocks=2)))
    assert (comparison.findings, follow_up_of(comparison)) == ((), None)


def test_but_it_is_told_of_a_grave_loss():
    (found,) = compare(*sides(changed(code="edited", shuffles=40, spilled=96))).findings
    assert (found.change.losses, found.change.attribution.owner) == (("spilled",), Owner.PR)


@pytest.mark.parametrize(("cause", "findings"), [(by_pass(), 1), (Attribution(Owner.PR), 0)])
def test_when_both_changed_the_crossing_decides(cause, findings):
    base, head = sides(changed(code="edited", shuffles=17), old="3.7.1")
    first = compare(base, head)
    assert (first.findings, first.tests_to_explain) == ((), (TEST,))
    assert len(followed(base, head, pair(resources_cause=cause)).findings) == findings


def test_a_launch_over_the_limit_is_one_finding_with_its_pass():
    base, _ = sides(USUAL, old="3.7.1")
    problem = Problem(Kind.RESOURCES, "needs more", fault="shared-memory", fails_test=True)
    head = section(launch(problem, resources=changed(shared=245_760, blocks=0)), failed())
    assert compare(base, head).tests_to_explain == (TEST,)
    (found,) = followed(base, head, pair(resources_cause=by_pass())).findings
    assert (found.problem.message, found.problem.culprit) == ("needs more", by_pass().culprit)


def test_a_limit_that_the_test_expects_is_no_finding():
    assert not compare(*sides(changed(shared=245_760, blocks=0))).findings


def test_calls_are_always_timed_and_only_launches_that_differ_are_saved():
    assert follow_up_of(compare(*sides(USUAL, device="cuda"), profiling=PROFILE)) == (
        (),
        True,
        None,
    )
    for different in (sides(changed(), device="cuda"), sides(USUAL, device="cuda", inputs="j")):
        assert follow_up_of(compare(*different, profiling=PROFILE)) == ((TEST,), True, None)


def test_a_slowdown_takes_in_its_loss_of_resources():
    slower = pair(timing=timing(1.124), time_cause=by_pass(), resources_cause=by_pass())
    (found,) = followed(*sides(SHUFFLES, device="cuda"), slower, profiling=PROFILE).findings
    assert (found.kind, found.status) == (Kind.SLOWDOWN, Status.NEW)
    assert found.change.losses == ("shuffles",)


@pytest.mark.parametrize(
    ("measured", "kinds"),
    [(timing(0.9), []), (timing(1), ["resources"]), (timing(1.03, Pace.UNSURE), ["resources"])],
)
def test_only_a_gain_in_time_excuses_a_loss_of_resources(measured, kinds):
    comparison = followed(*sides(SHUFFLES, device="cuda"), pair(timing=measured), profiling=PROFILE)
    assert [found.kind for found in comparison.findings] == kinds
    assert comparison.profile.paces == {measured.pace: 1}


def test_an_autotuners_other_choice_blames_nobody():
    def side(name, chosen, other, resources):
        tuned = launch(resources=resources, configs=(chosen,), configs_left_out=(other,))
        return section(tuned, side=name, device="cuda")

    base = side("base", "A", "B", USUAL)
    head = side("head", "B", "A", changed(settings="B", spilled=400))
    comparison = followed(base, head, pair(timing=timing(1.5)), profiling=PROFILE)
    assert [found.status for found in comparison.findings] == [Status.FLAKY]
    assert comparison.verdict is Conclusion.CLEAN
    # The PR took base's config away.
    head = side("head", "B", "C", changed(settings="B", spilled=400))
    (found,) = followed(base, head, pair(timing=timing(1.5)), profiling=PROFILE).findings
    assert (found.status, found.change.attribution.owner) == (Status.NEW, Owner.PR)


def test_timing_that_did_not_happen_is_not_clean():
    base, head = sides(changed(), device="cuda")
    lost = compare(base, head, profiling=PROFILE, follow_up=Results(()))
    broke = followed(
        base, head, pair(untimed=Untimed.FAILED, detail="it faults"), profiling=PROFILE
    )
    for comparison in (lost, broke):
        assert comparison.verdict is Conclusion.INCONCLUSIVE
        assert [doubt.gap for doubt in comparison.doubts] == [Gap.NOT_TIMED]
    assert broke.doubts[0].detail == "it faults"


def test_a_base_that_breaks_in_the_follow_up_hides_nothing():
    base, head = sides(SHUFFLES, device="cuda")
    again = follow_up(section(side="base", error="no disk"), head, pair(alone_us=3.0))
    comparison = compare(base, head, profiling=PROFILE, follow_up=again)
    assert [found.kind for found in comparison.findings] == [Kind.RESOURCES]
    assert [doubt.detail for doubt in comparison.doubts] == ["no disk"]


def test_a_time_that_is_not_a_number_convicts_no_one():
    slower = pair(timing=timing(float("nan"), Pace.SLOWER))
    assert not followed(*sides(changed(), device="cuda"), slower, profiling=PROFILE).findings


def test_with_no_gpu_a_profile_has_resources_and_the_configs_wishes_lapse():
    comparison = compare(*sides(changed()), profiling=PROFILE)
    assert (comparison.verdict, follow_up_of(comparison)) == (Conclusion.CLEAN, None)
    assert [(row.before, row.untimed) for row in comparison.profile.rows] == [(USUAL, "no-gpu")]
    comparison = compare(*sides(changed()), profiling=Profiling(True, "proton"))
    assert (comparison.profile, follow_up_of(comparison)) == (None, None)


def traced(*traces):
    base, head = (section(passed(), side=name, device="cuda") for name in ("base", "head"))
    profiling = Profiling(trace="iket")
    assert follow_up_of(compare(base, head, profiling=profiling)) == ((), True, "iket")
    return compare(
        base, head, profiling=profiling, follow_up=follow_up(None, None, traces=traces, calls=())
    )


def trace(side):
    return Trace(side, "iket", summary_of(sample(f"iket-4.8-{side}")).to_json())


def test_traces_answer_for_a_suite_with_no_triton_launch_and_give_no_verdict():
    comparison = traced(trace("base"), trace("head"))
    assert (comparison.verdict, comparison.findings) == (Conclusion.CLEAN, ())
    assert comparison.tracing.base == summary_of(sample("iket-4.8-base"))


def test_head_is_shown_alone_when_base_gives_no_trace():
    tracing = traced(Trace("base", "iket", error="it is empty"), trace("head")).tracing
    assert (tracing.base, tracing.base_error) == (None, "it is empty")


@pytest.mark.parametrize(
    "head", [Trace("head", "iket", error="no trace", log="last"), Trace("head", "iket", {"a": 1})]
)
def test_no_trace_of_head_is_an_error(head):
    comparison = traced(trace("base"), head)
    assert comparison.verdict is Conclusion.INCONCLUSIVE
    assert (comparison.doubts[0].gap, comparison.doubts[0].log) == (Gap.NOT_TRACED, head.log)
