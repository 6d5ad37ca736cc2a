"""Each format's rows, as tools write them and as people save them."""

# ruff: noqa: F811

import contextlib
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from passblame.history import levels
from passblame.results import ResultsError, limits
from passblame.results.formats import NAMES
from passblame.results.formats.files import read_run
from passblame_runner.records import to_line
from tests.results.formats import samples as s
from tests.results.formats.samples import read  # noqa: F401
from tests.results.samples import jsonl, launch, section

ALL = [
    *(write() for write in s.BENCHMARKS),
    s.junit(a="passed", b="failed"),
    s.ttsem(a="match", b="poison"),
    s.ttsem_validate("match", "mismatch"),
]


def rows(section):
    return [(m.series, m.value, m.unit, m.better) for m in section.measurements]


@pytest.mark.parametrize(
    ("write", "first", "count"),
    [
        (s.liger, ("norm liger forward speed N=1024 (M=8, dtype=bf16)", 1.25, "ms", "lower"), 3),
        (s.perf_report, ("Triton M=1024 N=64", 200, "TFLOPS", "higher"), 4),
        (s.google_benchmark, ("copy/8", 101, "ns", "lower"), 2),
        (s.pytest_benchmark, ("bench.py::test_sum[1]", 0.002, "s", "lower"), 2),
        (s.nvbench, ("scan T=I8 (cold)", 1e-6, "s", "lower"), 2),
        (
            s.pytorch,
            ("ops gelu inductor latency (ms) (device=cuda)", 2, "latency (ms)", "lower"),
            2,
        ),
    ],
)
def test_a_benchmark_gives_its_rows(read, write, first, count):
    found = rows(read(write()))
    assert (found[0], len(found)) == (first, count)


def test_every_format_is_told_by_content_and_documented(read):
    assert sorted(read(text).environment.tool for text in ALL) == sorted(NAMES)
    doc = (Path(__file__).parents[3] / "docs/reference/formats.md").read_text().replace("`", "")
    assert [name for name in NAMES if name not in doc] == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: "\n" + text.replace("\r", "").replace("\n", "\r\n\r\n"),
    ],
)
def test_any_way_of_saving_reads_the_same(read, save):
    for text in ALL:
        assert read(save(text)) == read(text)


@pytest.mark.parametrize(
    "text",
    [
        "N;A (ms)\n1024;1,5\n2048;1.234,25\n",
        "sep=;\nN;A (ms)\n1.024;1,5\n2.048;1234,25\n",
        'Results of Monday\n\nN,A (ms)\n1024,1.5\n2048,"1,234.25"\n\nExported by a tool\n',
        "N\tA (ms)\t\n1024\t1.5\t\n2048\t1 234.25\t\n",
        "N,A \uff08ms\uff09,Remark\n1024,1.5,fine\n2048,1234.25,\nTotal,1235.75,\n",
        ",N,A (ms)\n0,1024.0,1.5\n,N,A (ms)\n1,2.048e3,1234.25\n",
    ],
)
def test_a_table_from_a_spreadsheet(read, text):
    assert [row[:2] for row in rows(read(text))] == [("A N=1024", 1.5), ("A N=2048", 1234.25)]


@pytest.mark.parametrize(
    ("header", "name", "better"),
    [
        ("M,N,A,B", "A M=1 N=2", None),
        ("M,N,A (Time (ms)),B (Time (ms))", "A M=1 N=2", "lower"),
        ("M,N,A (fp8) (GB/s),B (GB/s)", "A (fp8) M=1 N=2", "higher"),
        ("M,N,A (fp8),B (fp16)", "A (fp8) M=1 N=2", None),
        ("M,N,A (),B ()", "A M=1 N=2", None),
    ],
)
def test_the_headers_of_perf_report(read, header, name, better):
    first, _ = read(f"{header}\n1.000000,2.000000,3.500000,4.500000\n").measurements
    assert (first.series, first.value, first.better) == (name, 3.5, better)


def test_results_in_another_encoding_are_refused_and_other_files_passed_over(tmp_path):
    table = "N,A (\xb5s)\n1024,1.5\n"
    (tmp_path / "a.csv").write_bytes(table.encode())
    (tmp_path / "notes.xml").write_bytes("<notes>caf\xe9</notes>".encode("cp1252"))
    assert len(read_run(tmp_path, "head").sections[0].measurements) == 1
    (tmp_path / "b.csv").write_bytes(f"\n{table}".encode("cp1252"))
    with pytest.raises(ResultsError, match=r"b\.csv: line 2: this is not UTF-8 text; save"):
        read_run(tmp_path, "head")


def test_the_latest_of_a_liger_row_counts_on_each_gpu(read):
    parts = [("H100", 2, "2026-01-02"), ("H100", 1, "2026-01-01"), ("H200", 3, "2026-01-01")]
    section = read("".join(s.liger_rows([("k", "4x8", v)], gpu, at) for gpu, v, at in parts))
    assert [(m.gpu, m.value) for m in section.measurements] == [("H100", 2), ("H200", 3)]
    assert section.environment.measured == "2026-01-02T00:00:00+00:00"


def test_pytorch_values_that_go_with_shapes_are_rows_of_their_own(read):
    record = s.pytorch_record("ttft_ms", [1, 2], arch="NVIDIA B200") | {"shape": ["(4,)", "(8,)"]}
    found = levels(read(json.dumps([record])).measurements)
    assert [(k.name[-4:], k.gpu, v) for k, v in found.items()] == [
        ("(4,)", "NVIDIA B200", 0.001),
        ("(8,)", "NVIDIA B200", 0.002),
    ]


def test_junit_gives_tests(read):
    passed, skipped, failed = read(s.junit(a="passed", b="skipped", c="failed")).tests
    assert (passed.id, passed.outcome, skipped.outcome) == ("tests.t::a", "passed", "skipped")
    assert (failed.message, failed.location.line) == ("ValueError: bad", 7)
    unescaped = s.junit(c="failed").replace("&#10;", "\n")
    assert read(unescaped).tests[0].message == "ValueError: bad"


@pytest.mark.parametrize(
    ("verdicts", "culprit"),
    [
        (("match", "match", "mismatch", "unsupported"), "pass-1"),
        (("match", "mismatch", "match", "poison"), "pass-2"),
        (("match", "unsupported", "mismatch"), None),
        (("mismatch", "mismatch"), None),
    ],
)
def test_a_module_that_is_wrong_before_a_pass_blames_the_one_ahead(read, verdicts, culprit):
    (problem,) = read(s.ttsem_validate(*verdicts)).launches[0].problems
    assert (problem.culprit and problem.culprit.name) == culprit


def test_a_folder_is_one_run(tmp_path):
    s.saved(tmp_path / "gw0.jsonl", s.ttsem(a="match"))
    s.saved(tmp_path / "gw1.jsonl", s.ttsem(b="match") + '{"nodeid": "t.py::c", "ver')
    s.saved(tmp_path / "gw2.jsonl", "")
    s.saved(tmp_path / "config.json", "{}")
    for name in ("matmul", "softmax"):
        s.saved(tmp_path / "plots" / f"{name}.csv", s.perf_report())
    section = read_run(tmp_path, "head").side("head")
    assert (len(section.launches), section.damage) == (2, "the results are cut off in line 2")
    assert len(levels(section.measurements)) == 8
    assert section.environment.notes == ("Passed over, being of no known format: config.json",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("Dear reader,\nhello, world\n", "not results of passblame, ttsem"),
        ('{"a": 1}', "not results of"),
        ("N,A (ms)\n1,2\n3,fast\n", "line 3: 'fast' is not a number"),
        ("N,A (ms),B (ms)\n1,2,3\n4,5\n", "line 3: 2 cells, and the header has 3"),
        ("N;A (ms)\n1;1,234\n", "line 2: '1,234' may have a decimal comma"),
        (s.liger().replace("y_value_50", "y"), "the header lacks y_value_50"),
        (s.ttsem(a="match") + s.ttsem(b="fine"), "line 2: the verdict 'fine' is not one of"),
        (s.ttsem(a="match") + "{oops\n" + s.ttsem(b="match"), "line 2, column 2: not JSON"),
        (s.junit(a="passed")[:-20], "line 4, column 0: not XML"),
        ('<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite/>', "declares entities"),
        ("<testsuite>" * 40, "nested more than 32"),
        ("[" * 100_000, "nested too deep"),
        (gzip.compress(s.liger().encode(), mtime=0)[:-20], "gzip data is cut off"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_named(read, content, message):
    with pytest.raises(ResultsError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_RESULTS_BYTES", "larger than"), ("MAX_RECORDS", "more than 100")]
)
def test_the_limits_hold_after_unpacking(read, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(ResultsError, match=message):
        read(gzip.compress(s.ttsem(a="match").encode() * 1000))


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(ALL),
    st.integers(0, 999),
    st.integers(0, 12),
    st.sampled_from(["", '"', ",", "null", "[]", "{}", "1e999", "NaN", "-1", "true", "\n", "\0"]),
)
def test_a_damaged_file_is_refused_or_gives_storable_records(read, text, place, length, junk):
    place = place * len(text) // 1000
    with contextlib.suppress(ResultsError):
        section = read(text[:place] + junk + text[place + length :])
        records = (*section.tests, *section.launches, *section.measurements)
        stored = "".join(map(to_line, (section.environment, *records, section.end)))
        assert read(stored).measurements == section.measurements


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("google_benchmark.json", (0, 0, 2)),
        ("liger/2025-05-27T1927-53a37a5.csv.gz", (0, 0, 1470)),
        ("nvbench_ref.json.gz", (0, 0, 214)),
        ("pytest_benchmark.json", (0, 0, 4)),
        ("pytest_junit_fail.xml", (5, 0, 0)),
        ("pytorch_v3_each_row.json", (0, 0, 3)),
        ("triton_perf_report_base.csv", (0, 0, 6)),
        ("ttsem_validate.json", (1, 1, 0)),
    ],
)
def test_real_files(shared, name, counts):
    section = read_run(shared / "results" / name, "head").side("head")
    names = {(row.series, row.gpu) for row in section.measurements}
    assert (len(section.tests), len(section.launches), len(names)) == counts


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        # As Triton 3.4 writes them, and as 3.9 does.
        ("Triton (ms),Torch (ms)", [("Triton", "ms"), ("Torch", "ms")]),
        ("Triton (ms) (),Torch (ms) ()", [("Triton", "ms"), ("Torch", "ms")]),
        ("A (ms) (Performance),B (TFLOPS) (Performance)", [("A", "ms"), ("B", "TFLOPS")]),
        ("Latency (),Other ()", [("Latency", "Latency"), ("Other", "")]),
        ("16,32", [("16", ""), ("32", "")]),
        ("0.5,Torch", [("0.5", ""), ("Torch", "")]),
        ("16 (ms),32 (ms)", [("16", "ms"), ("32", "ms")]),
    ],
)
@pytest.mark.parametrize("title", ["", "Monday,H100\n", "Run,7\n"])
def test_the_names_of_perf_reports_lines(read, title, header, lines):
    text = f"{title}N,{header}\n128.000000,0.282000,0.564000\n256.000000,0.314000,0.628000\n"
    expected = [(f"{name} N={size}", unit) for size in (128, 256) for name, unit in lines]
    assert [(row.series, row.unit) for row in read(text).measurements] == expected


def test_numbered_lines_beside_sizes_that_are_text(read):
    found = rows(read("dtype,16,32\nfp16,2.000000,4.000000\n"))
    assert [row[:2] for row in found] == [("16 dtype=fp16", 2), ("32 dtype=fp16", 4)]
    with pytest.raises(ResultsError, match="not results of"):
        read("fp16,2.5,4.5\nbf16,2.5,4.5\n")


@pytest.mark.parametrize("comment", ["# of Monday, on an H100\n", "// a, b\r\n\n# c\n"])
def test_comment_lines_are_passed_over(read, comment):
    ours = jsonl(section(launch())).decode()
    for text in (*ALL, ours):
        assert read(comment + text) == read(text)
    assert read(ours.replace("\n", f"\n{comment}")) == read(ours)
    with pytest.raises(ResultsError, match="line 1, column 1: not JSON"):
        read(f"Monday, on an H100\n{ours}")


def served(read, *settings):
    records = [s.pytorch_record("ttft_ms", [1], args={"rate": 4} | each) for each in settings]
    return [row.series for row in read(json.dumps(records)).measurements]


@pytest.mark.parametrize(
    ("key", "one", "other"),
    [
        ("request_id_prefix", "bench-1a2b3c4d-", "bench-12345678-"),
        ("label", "run-1a2b3c4d", "run-12345678"),
        ("tag", "20260102-030405", "20260103-030406"),
        ("cache", "/tmp/tmpq_w3rtzy/c", "/tmp/tmpa1b2c3xx/c"),
        ("dispatch", "<function main at 0x7f00aa>", "<function main at 0x7f11bb>"),
        ("seed", 1, 2),
    ],
)
def test_what_differs_from_run_to_run_does_not_name_a_row(read, key, one, other):
    assert served(read, {key: one}) == served(read, {key: other}) == served(read, {})


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("dataset_path", ["/{}/short.json", "/{}/long.json"]),
        ("model_id", ["small", "large"]),
        ("flash_version", [2, 3]),
        ("revision", ["1a2b3c4d", "5e6f7a8b"]),
        ("tokens", ["10000000", "20000000"]),
    ],
)
def test_rows_that_really_differ_stay_apart_and_match(read, key, values):
    def names(side):
        runs = [{key: str(v).format(side), "request_id_prefix": f"{side}{v}"} for v in values]
        return served(read, *runs)

    assert names("base") == names("head")
    assert len(set(names("base"))) == 2


NOT_RUN = '<testcase name="t" status="notrun"><skipped message="{}"/></testcase>'


@pytest.mark.parametrize(
    ("inside", "outcome"),
    [
        (NOT_RUN.format("Unable to find executable"), "failed"),
        (NOT_RUN.format("Required Files Missing"), "failed"),
        (NOT_RUN.format("Fixture dependency failed"), "failed"),
        (NOT_RUN.format("SKIP_RETURN_CODE=1"), "skipped"),
        ('<testcase name="t" status="disabled"/>', "skipped"),
        ('<testcase name="t" status="notrun" result="suppressed"/>', "skipped"),
        ('<testcase name="t" status="FAILED"/>', "failed"),
        ('<testcase name="t"><error/><skipped/></testcase>', "failed"),
        ('<testcase name="t"><flakyFailure/></testcase>', "passed"),
        ('<error message="the program died"/>', "failed"),
        ("", "failed"),
    ],
)
def test_the_ways_in_which_junit_says_that_a_test_failed(read, inside, outcome):
    (test,) = read(f'<testsuite name="suite" errors="1">{inside}</testsuite>').tests
    assert test.outcome == outcome
