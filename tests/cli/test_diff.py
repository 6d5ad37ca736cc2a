"""`passblame diff` on other tools' results."""

# ruff: noqa: F811

import json
import re
import shutil

import pytest

from tests.results.formats import samples as s
from tests.results.formats.samples import diff  # noqa: F401


def statuses(report):
    return {test: f["status"] for f in report["findings"] for test in f["tests"]}


def aside(report):
    return {why: group["count"] for why, group in report["rows"]["set_aside"].items()}


def one(value, unit="ms", **more):
    return s.liger_rows([("k", 1, value, unit), ("steady", 1, 1.0)], **more)


@pytest.mark.parametrize("write", s.BENCHMARKS)
def test_a_loss_is_suspected_and_a_gain_is_not(diff, write):
    code, report = diff(write(), write(1.5))
    (finding,) = report["findings"]
    assert (code, finding["kind"], finding["status"]) == (0, "slowdown", "suspected")
    assert len(finding["tests"]) == 1
    code, report = diff(write(1.5), write())
    assert (code, report["findings"], report["rows"]["improved"]) == (0, [], 1)


def test_units_convert(diff):
    assert diff(one(1.5), one(1500, "us"))[1]["findings"] == []
    (row,) = diff(one(1.5), one(3000, "us"))[1]["findings"][0]["rows"]
    assert (row["base_text"], row["head_text"], row["change"]) == ("1.5 ms", "3 ms", 1)


def test_memory_has_a_tighter_threshold(diff):
    assert diff(one(1.0), one(1.05))[1]["findings"] == []
    assert diff(one(1.0, "MB"), one(1.05, "MB"))[1]["findings"][0]["kind"] == "resources"


@pytest.mark.parametrize(
    ("base", "head", "why"),
    [
        (one(0.0), one(1.0), "zero"),
        (one(float("inf")), one(1.0), "no-value"),
        (one(float("nan")), one(9.0, "GB/s"), "other-unit"),
        (one(float("nan")), s.liger_rows([("steady", 1, 1.0)]), "vanished"),
        (s.liger_rows([("steady", 1, 1.0)]), one(1.0), "added"),
    ],
    ids=range(5),
)
def test_what_cannot_be_compared_is_said(diff, base, head, why):
    _, report = diff(base, head)
    assert (report["findings"], aside(report), report["rows"]["compared"]) == ([], {why: 1}, 1)
    for view in ("text", "markdown"):
        assert "k liger forward speed N=1" in diff(base, head, view=view)[1]


def test_nothing_is_compared_across_gpus_or_methods(diff):
    code, report = diff(one(1.0), one(9.0, gpu="NVIDIA A100"))
    assert (code, report["findings"], aside(report)) == (2, [], {"other-gpu": 2})
    code, report = diff(s.pytest_benchmark(), s.pytest_benchmark(9).replace("perf_counter", "x"))
    assert (code, aside(report)) == (2, {"other-method": 2})
    assert [finding["fault"] for finding in report["findings"]] == ["row-incomparable"]


def test_an_unknown_direction_is_not_guessed(diff):
    base, head = "N,Triton\n1,2.5\n", "N,Triton\n1,1.5\n"
    code, report = diff(base, head)
    assert (code, report["findings"], aside(report)) == (2, [], {"no-direction": 1})
    assert diff(base, base)[0] == 0
    assert diff(base, head, "--better", "lower")[1]["findings"] == []
    assert statuses(diff(base, head, "--better", "higher")[1]) == {"Triton N=1": "suspected"}


def test_ttsem_rows_keep_their_own_status(diff):
    base = s.ttsem(new="approx", old="poison", fixed="error", gone="mismatch", mended="mismatch")
    head = s.ttsem(new="mismatch", old="mismatch", fixed="match", mended="match")
    code, report = diff(base, head)
    expected = {"new": "new", "old": "existing", "fixed": "fixed", "gone": "missing"}
    assert code == 1
    assert statuses(report) == {
        f"t.py::{k}": v for k, v in (expected | {"mended": "fixed"}).items()
    }
    assert "no longer run" in diff(base, head, view="markdown")[1]


def test_a_stage_is_part_of_a_ttsem_row(diff):
    base = s.ttsem("ttir", a="match") + s.ttsem("ttgir", a="mismatch")
    assert statuses(diff(base, s.ttsem("ttir", a="match"))[1]) == {"t.py::a": "missing"}


def test_junit(diff):
    base = s.junit(a="passed", b="failed", c="passed")
    code, report = diff(base, s.junit(a="failed", c="skipped"))
    assert (code, statuses(report)) == (
        1,
        {"tests.t::a": "new", "tests.t::b": "missing", "tests.t::c": "suspected"},
    )
    code, text = diff(base, base, view="text")
    assert code == 0
    assert "2 tests passed · 1 failed · 1 finding already on base" in text
    assert diff(base, s.junit())[0] == 2


def test_files_of_two_tools_are_refused(diff):
    code, report = diff(s.liger(), s.junit(a="passed"))
    assert code == 2
    assert "base holds results of Liger, and head those of JUnit" in json.dumps(report)


def test_a_name_stays_text(diff):
    base, head = (s.liger_rows([("<img src=x>|@all", 1, value)]) for value in (1.0, 2.0))
    outside_code = re.sub("`[^`]*`", "", diff(base, head, view="markdown")[1])
    assert "is slower in 1 row" in outside_code
    assert not re.search("<img|@all", outside_code)


def nightlies(folder, values):
    """Named in the opposite order to their times."""
    for day, value in enumerate(values, 1):
        s.saved(folder / f"{99 - day}.csv", one(value, at=f"2026-01-{day:02}"))
    return [folder / f"{99 - day}.csv" for day in range(1, len(values) + 1)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.0, 1.01, 1.0, 1.01, 1.0, 1.0, 1.09], ["suspected"]),  # quiet
        ([1.0, 1.3, 1.0, 1.25, 1.0, 1.0, 1.3], []),  # bimodal
        ([1.0, 1.01, 1.0, 1.01, 1.0, 0.8, 1.0], []),  # base was the outlier
        ([3.0, 3.0, 1.0, 1.01, 1.0, 1.0, 1.2], ["suspected"]),  # an old step is no noise
        ([1 + day / 100 for day in range(25)], ["existing"]),  # a slow drift
    ],
)
def test_history_decides(diff, tmp_path, values, expected):
    *_, base, head = nightlies(tmp_path / "runs", values)
    _, report = diff(base, head, "--history", tmp_path / "runs")
    assert [finding["status"] for finding in report["findings"]] == expected


def test_history_leaves_out_the_compared_runs_and_later_ones(diff, tmp_path):
    *_, base, head, _ = nightlies(tmp_path / "runs", [1, 1, 1, 1, 1, 2, 1])
    s.saved(tmp_path / "runs/README.md", "Nightly results")
    copies = [shutil.copy(path, tmp_path) for path in (base, head)]
    for pair in ((base, head), [tmp_path / path for path in copies]):
        _, report = diff(*pair, "--history", tmp_path / "runs")
        assert report["findings"][0]["rows"][0]["runs"] == 4
        assert "1 run from after base" in report["notes"][0]
        assert "README.md" in report["notes"][1]
    assert diff(base, head, "--history", tmp_path / "absent")[0] == 2


def test_one_file_that_runs_were_appended_to_is_a_history(diff, tmp_path):
    paths = nightlies(tmp_path / "runs", [1.0, 1.3, 1.0, 1.25, 1.01, 1.02, 3.0])
    log = s.saved(tmp_path / "all.csv", "".join(path.read_text() for path in reversed(paths)))
    (row,) = diff(*paths[-2:], "--history", log)[1]["findings"][0]["rows"]
    assert row["runs"] == 5
    assert row["threshold"] > 0.5


def test_names_match_in_any_letter_case(diff):
    _, report = diff(s.perf_report().upper(), s.perf_report(2))
    assert (statuses(report), aside(report)) == ({"Triton M=1024 N=64": "suspected"}, {})


def test_two_real_runs_of_one_commit(diff, shared):
    folder = shared / "results/liger"
    code, report = diff(*sorted(folder.glob("*7644a0f*")), "--history", folder)
    found = list(statuses(report).values())
    assert (code, found.count("new")) == (0, 0)
    assert found.count("suspected") <= 20
