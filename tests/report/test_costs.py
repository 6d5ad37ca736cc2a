"""How slowdowns, resources, profiles and traces read."""

import json
from dataclasses import replace

import pytest

from passblame.compare import Profiling, compare
from passblame.report import CellResult, Report, render
from passblame.report.html.standalone import report_html
from passblame_runner.records import Attribution, Confidence, Culprit, Edit, Owner, Trace
from tests.pairing.samples import USUAL, by_pass, changed, follow_up, pair, timing
from tests.results.samples import launch, section
from tests.traces.samples import sample, summary_of

SPILLS = changed(registers=255, spilled=96, settings=USUAL.settings.replace("stages=3", "stages=5"))
KERNEL, PAGE = "kernels.tiles", "ab" * 32 + ".html"


def report(*pairs, after=SPILLS, device="cuda", traces=(), **fields):
    base = section(launch(kernel=KERNEL, resources=USUAL), side="base", device=device)
    head = section(launch(kernel=KERNEL, resources=after), device=device)
    profiling = Profiling(True, "iket" if traces else None, asked=True)
    again = follow_up(base, head, *pairs, traces=traces)
    comparison = compare(base, head, profiling=profiling, follow_up=again)
    cell = CellResult(comparison=comparison, downloads={PAGE: "https://bot.example/page"})
    return Report((cell,), "a" * 40, "b" * 40, **fields)


def slower(cause, **conditions):
    return pair(kernel=KERNEL, timing=timing(1.124, **conditions), time_cause=cause)


def test_a_slowdown_has_its_interval_its_resources_and_its_owner():
    comment = render(report(slower(Attribution(Owner.PR), clock_mhz=(1950, 1980))), "comment")
    assert "**`tiles` is 12.4% slower (11.9 to 12.8): this PR's change**" in comment
    assert "spills 0 → 96 bytes, registers 64 → 255. With `num_stages` 3 → 5." in comment
    assert "| Registers | 64 | 255 |" in comment and "Timed: 1 slower." in comment
    assert f"passblame triage --base {'b' * 40} --profile" in comment
    assert "MHz" not in comment


def test_a_slowdown_of_the_same_binary_points_at_its_launch():
    text = render(report(slower(Attribution(Owner.PR)), after=USUAL), "text")
    assert "The binary is base's, launched with another grid or other arguments." in text


def test_the_gpus_state_is_shown_when_it_matters():
    noisy = slower(by_pass(), clock_mhz=(1400, 1980), throttled=("power",), other_processes=2)
    text = render(report(noisy), "text")
    assert "2 other processes used the GPU meanwhile. The GPU was throttled (power)." in text
    assert "between 1,400 and 1,980 MHz" in text


STAGE = Culprit(None, Confidence.LOCATED, "llir", candidates=("cse", "llvm"))


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (by_pass(edit=Edit.DROPPED), "pass tritongpu-coalesce (confirmed: the new compiler drops"),
        (Attribution(Owner.COMPILER, STAGE, reason="why"), "stage llir (no single pass could be"),
        (Attribution(Owner.BOTH), "partly the compiler, partly the code's own change"),
        (Attribution(Owner.UNKNOWN, reason="why"), "Whose change it is could not be told: why."),
    ],
)
def test_each_attribution_has_its_words(cause, words):
    assert words in render(report(slower(cause)), "text")


def test_with_no_gpu_a_profile_says_so_and_lists_resources():
    quiet = report(after=changed(registers=70), device="cpu")
    assert (quiet.verdict, quiet.needs_comment) == ("clean", True)
    for view in ("text", "comment"):
        text = render(quiet, view)
        assert "Nothing was timed: profiling needs a GPU" in text and "64 → 70" in text


def traces():
    summaries = {side: summary_of(sample(f"iket-4.8-{side}")) for side in ("base", "head")}
    base, head = (Trace(side, "iket", each.to_json()) for side, each in summaries.items())
    return base, replace(head, page=PAGE)


def test_the_ranked_table_stands_beside_the_slowdown_that_it_explains():
    traced = report(slower(Attribution(Owner.PR)), traces=traces())
    comment = render(traced, "comment")
    row = "| `compute` | 2.75 µs | 8.19 µs | ████████ "
    assert comment.index("12.4% slower") < comment.index(row) < comment.index("<details>")
    assert comment.count(row) == 1 and "[Timelines](https://bot.example/page)" in comment
    assert "compute  2.75 µs  8.19 µs  ████████ +199%" in render(traced, "text")
    compute = json.loads(render(traced, "json"))["cells"][0]["trace"]["kernels"][0]["ranges"][0]
    assert (compute["base"]["median_ns"], compute["head"]["median_ns"]) == (2752, 8192)


@pytest.mark.parametrize("pairs", [[slower(Attribution(Owner.PR))], []], ids=["finding", "cell"])
def test_the_page_has_the_ranked_table_when_it_has_no_timelines(pairs):
    page = report_html(report(*pairs, traces=traces())).decode()
    unfolded = page.partition("All of the trace")[0]
    assert unfolded.count('<code>compute</code></td><td class="r">2.75 µs</td>') == 1
    assert ("12.4% slower" in page) == bool(pairs)


def test_a_slowdown_that_was_not_timed_again_is_not_fixed():
    previous = report(slower(Attribution(Owner.PR))).summary()
    since = json.loads(render(report(after=USUAL, device="cpu", previous=previous), "json"))
    assert (since["since_last_push"]["fixed"], since["since_last_push"]["not_seen"]) == (0, 1)


def test_an_override_that_replaces_nothing_gets_a_note():
    overrides = {"report/coment.md.j2": "Hello"}
    assert "no template named `report/coment.md.j2`" in render(report(), "comment", overrides)
