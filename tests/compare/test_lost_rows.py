"""A row that had a value on base, and has none on head, is never clean."""

# ruff: noqa: F811

import json
import math
from dataclasses import replace

import pytest

from passblame.compare import compare
from passblame.results import Results, Section
from passblame.results.formats.files import imported_environment
from passblame_runner.records import Better, End, Measurement
from tests.results.formats import samples as s
from tests.results.formats.samples import diff  # noqa: F401

STEADY = ("steady", 1, 1.0)
BASE = s.liger_rows([("k", 1, 1.0), STEADY])


def losses(report):
    return [(f["fault"], len(f["tests"]), f["message"]) for f in report["findings"]]


def row(name, value=1.0, **more):
    return replace(Measurement(name, value, "ms", Better.LOWER, name.partition("/")[0]), **more)


def side(name, *rows, error=None):
    end = End(0, 0, error, measurements=len(rows))
    return Section(imported_environment(name, "tool"), end=end, measurements=rows)


@pytest.mark.parametrize(
    ("head", "fault", "why"),
    [
        (("k", 1, math.nan), "row-no-value", "NaN, infinite or empty"),
        (("k", 1, math.inf), "row-no-value", "NaN, infinite or empty"),
        (("k", 1, 0.0), "row-zero", "the value is 0 ms"),
        (("k", 1, -1.0), "row-zero", "the value is -1 ms"),
        (("k", 1, 1.0, "GB/s"), "row-incomparable", "the unit is s on base, and B/s on head"),
        (("renamed", 1, 1.0), "row-gone", "no row of this name"),
    ],
)
def test_a_dead_row_is_inconclusive_and_says_why(diff, head, fault, why):
    head = s.liger_rows([head, STEADY])
    code, report = diff(BASE, head)
    (finding,) = report["findings"]
    assert (code, finding["kind"], finding["fault"]) == (2, "lost-coverage", fault)
    assert (finding["kernel"], finding["rows"], finding["command"]) == ("k", [], None)
    for view in ("text", "markdown"):
        assert why in diff(BASE, head, view=view)[1]


def test_every_broken_pair_says_why(diff, shared):
    reasons = {
        "ctest-not-built": "Unable to find executable",
        "google-benchmark-error": "an illegal memory access",
        "perf-report-nan": "NaN",
    }
    for name, why in reasons.items():
        code, text = diff(*sorted((shared / "results/broken" / name).iterdir()), view="text")
        assert (code > 0, why in text) == (True, True)


@pytest.mark.parametrize(
    ("reason", "fault"), [("Unexpected error: bad_alloc", "row-failed"), ("too big", "row-skipped")]
)
def test_a_state_of_nvbench_is_lost_with_all_of_its_methods(diff, reason, fault):
    base, head = json.loads(s.nvbench()), json.loads(s.nvbench())
    summaries = base["benchmarks"][0]["states"][0]["summaries"]
    summaries.append(summaries[0] | {"tag": "nv/batch/time/gpu/mean"})
    head["benchmarks"][0]["states"][0] |= {"is_skipped": True, "skip_reason": reason}
    head["benchmarks"][0]["states"][0]["summaries"] = None
    code, report = diff(json.dumps(base), json.dumps(head))
    assert (code, losses(report)) == (2, [(fault, 2, reason)])


def test_an_error_counts_though_base_has_no_value_unless_base_fails_too(diff):
    failing = s.nvbench().replace("no such type", "Unexpected error: boom")
    code, report = diff(s.nvbench(), failing)
    assert (code, losses(report)) == (2, [("row-failed", 1, "Unexpected error: boom")])
    assert diff(failing, failing)[0] == 0
    assert compare(None, side("head", row("k", None, failed=True))).verdict == "regressed"


def test_one_repetition_that_fails_is_enough(diff):
    head = json.loads(s.google_benchmark())
    head["benchmarks"][2] |= {"error_occurred": True, "error_message": "boom"}
    code, report = diff(s.google_benchmark(), json.dumps(head))
    assert (code, losses(report)) == (2, [("row-failed", 1, "boom")])


@pytest.mark.parametrize("cell", ["", "nan", "inf", "0.000000"])
@pytest.mark.parametrize("dead", ["{0},2.5", "1.5,{0}", "{0},{0}"])
def test_a_dead_line_of_perf_report_is_still_a_line(diff, cell, dead):
    code, report = diff("N,A,B\n8,1.5,2.5\n", f"N,A,B\n8,{dead.format(cell)}\n")
    fault = "row-zero" if cell[:1] == "0" else "row-no-value"
    assert (code, [each[0] for each in losses(report)]) == (2, [fault] * dead.count("{"))


def test_a_whole_file_of_several_is_missed(diff, tmp_path):
    for name in ("base/a.csv", "base/b.csv", "head/a.csv"):
        s.saved(tmp_path / name, s.perf_report())
    code, report = diff(tmp_path / "base", tmp_path / "head")
    assert (code, [f["kernel"] for f in report["findings"]]) == (2, ["b Torch", "b Triton"])


def test_a_count_may_fall_to_zero_if_its_benchmark_ran(diff):
    def run(memory, *more):
        return s.liger_rows([("k", 1, memory, "MB"), STEADY, *more])

    code, report = diff(run(4.0, ("k", 1, 1.0)), run(0.0, ("k", 1, 1.0)))
    assert (code, report["findings"], report["rows"]["improved"]) == (0, [], 1)
    assert diff(run(4.0), run(0.0))[0] == 2
    assert diff(run(0.0), run(0.0))[0] == 0
    assert diff(run(0.0), run(math.nan))[0] == 2


def test_an_acceptance_covers_its_own_rows_and_reason():
    base = side("base", row("k/1"), row("k/2"))
    (finding,) = compare(base, side("head", row("k/2"))).findings

    def verdict(*rows):
        return compare(base, side("head", *rows), accepted={finding.id: "dropped"}).verdict

    assert verdict(row("k/2")) == "clean"
    assert verdict(row("k/1")) == verdict(row("other")) == "inconclusive"
    assert verdict(row("k/2", None)) == "inconclusive"
    assert verdict(row("k/1", None, failed=True), row("k/2")) == "inconclusive"


def test_a_row_on_another_gpu_is_not_hidden_by_those_that_compare():
    base = side("base", row("a", gpu="H100"), row("b", gpu="H100"))
    (finding,) = compare(base, side("head", row("a", gpu="H100"), row("b", gpu="A100"))).findings
    assert (finding.loss, finding.tests) == ("row-incomparable", ("b on A100",))


@pytest.mark.parametrize(
    ("on_base", "on_head", "loss"),
    [
        ("111111", "111111", None),
        ("111111", "111011", "row-zero"),
        ("111111", "11-111", "row-gone"),
        ("111111", "------", "row-gone"),
        ("101111", "111011", None),
        ("101111", "000000", "row-zero"),
    ],
)
def test_a_row_must_live_through_the_rounds(on_base, on_head, loss):
    def turns(name, values):
        rows = [row("k", float(v), round=n) for n, v in enumerate(values, 1) if v != "-"]
        return side(name, *rows, *(row("steady", round=n) for n in range(1, 7)))

    again = (turns("base", on_base), turns("head", on_head))
    first = side("base", row("k"), row("other")), side("head", row("k", 1.5), row("other"))
    for found in (compare(*first, rounds=Results(again)), compare(*again)):
        assert [f.loss for f in found.findings if f.loss] == ([loss] if loss else [])
        assert found.verdict == ("inconclusive" if loss else "clean")
