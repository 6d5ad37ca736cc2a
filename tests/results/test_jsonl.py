import codecs
import dataclasses
import gc
import gzip
import json
import re
from enum import Enum
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.results import ResultsError, limits, read_results
from passblame_runner import records
from tests.results.samples import (
    crash,
    failed,
    fault,
    jsonl,
    launch,
    miscompile,
    reproducer,
    section,
    unjudged,
)

BASE = section(launch(), side="base", version="3.5.1")
HEAD = section(
    launch(miscompile(reproducer=reproducer()), fault(), grid=(4, 1), sampled=True, seconds=0.5),
    launch(crash(candidates=("a", "b")), ordinal=1, configs=("BLOCK=64",)),
    unjudged(ordinal=2, unsupported=("tt.x",)),
    failed("tests/test_é.py::test_x", log="Traceback\n"),
    packages={"torch": "2.13.0"},
    notes=("not a known release",),
)
CLEAN = jsonl(BASE, HEAD)
OPENING = CLEAN.splitlines(keepends=True)[0]
A_TEST = {"type": "test", "id": "t", "outcome": "passed"}
A_LAUNCH = {"type": "launch", "test": "t", "kernel": "k", "ordinal": 0, "verdict": "agrees"}
DOC = (Path(__file__).parents[2] / "docs/internals/results.md").read_text()


def with_record(fields):
    return OPENING + json.dumps(fields).encode() + b"\n"


def test_every_field_survives_the_trip(tmp_path):
    path = tmp_path / "results.jsonl"
    path.write_bytes(CLEAN)
    results = read_results(path)
    assert results.sections == (BASE, HEAD)
    assert results.side("base").complete
    assert jsonl(*results.sections) == CLEAN
    assert gc.isenabled()


SAVED_AS = {
    "gzip": gzip.compress(CLEAN),
    "two gzip members": gzip.compress(jsonl(BASE)) + gzip.compress(jsonl(HEAD)),
    "bom": codecs.BOM_UTF8 + CLEAN,
    "joined files with boms": codecs.BOM_UTF8 + jsonl(BASE) + codecs.BOM_UTF8 + jsonl(HEAD),
    "joined with no line ending": jsonl(BASE).rstrip() + jsonl(HEAD),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b" \t\n\n  "),
    "no last line ending": CLEAN.rstrip(),
    "utf-16": CLEAN.decode().encode("utf-16"),
    "utf-16 with no bom": CLEAN.decode().encode("utf-16-be"),
    "gzipped utf-16": gzip.compress(CLEAN.decode().encode("utf-16")),
    "letter case": CLEAN.replace(b'"passed"', b'"PASSED"').replace(b':"launch"', b':"Launch"'),
    "whole floats": CLEAN.replace(b'"ordinal":1', b'"ordinal":1.0'),
    "unknown fields": CLEAN.replace(b'"line":', b'"column":[{"a":1}],"line":'),
    "unknown records": CLEAN.replace(b"\n", b'\n{"type":"timing","id":3}\n'),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(how):
    assert read_results(SAVED_AS[how]).sections == (BASE, HEAD)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (A_TEST | {"id": 3}, "line 2: `id` must be text, not a whole number"),
        (A_TEST | {"id": None}, "`id` is missing"),
        (
            A_TEST | {"outcome": "ok"},
            "is 'ok'; valid values: passed, failed, skipped, deselected, not-judged",
        ),
        (A_TEST | {"location": {"path": [], "line": 1}}, "`location.path` must be text"),
        (A_LAUNCH | {"ordinal": True}, "`ordinal` must be a whole number, not true or false"),
        (A_LAUNCH | {"ordinal": 10**30}, "does not fit in 64 bits"),
        (A_LAUNCH | {"shapes": "x"}, "`shapes` must be a list, not text"),
        (A_LAUNCH | {"grid": [[1]]}, "`grid` must be a whole number, not a list"),
        (A_LAUNCH | {"problems": [{"kind": "crash"}]}, "`problems.message` is missing"),
        ([A_TEST], "line 2: not a passblame record"),
        ({"type": "environment", "version": 2}, "format version 2, and this passblame reads up"),
    ],
)
def test_a_bad_record_is_refused_with_its_line_and_field(fields, complaint):
    with pytest.raises(ResultsError, match=re.escape(complaint)):
        read_results(with_record(fields))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "no `environment` record"),
        (b"<?xml version='1.0'?>", "line 1, column 1: not JSON"),
        (CLEAN.replace(b"\n", b'\n{"type": oops}\n', 1), "line 2, column 10: not JSON"),
        (CLEAN.replace(b"\n", b" trailing\n", 1), "line 1: text follows the record"),
        (CLEAN + json.dumps(A_TEST).encode(), "no `environment` record to open its section"),
        (OPENING + b"\n" * 9000 + b'{"id":"caf\xe9"}', "line 9002: this is not UTF-8 text"),
        (b"\x1f\x8b" + b"junk" * 9, "gzip data is corrupt"),
        (gzip.compress(CLEAN)[:12], "gzip data is cut off"),
        (OPENING + b'{"type":"x","a":' + b"[" * 40 + b"]" * 40 + b"}", "nested more than 32"),
        (OPENING + b'{"a":' + b"[" * 100_000, "line 2: a value is nested more than 32"),
        (OPENING * 65, "more than 64 sections"),
        (OPENING + b" " * (5 << 20), "line 2 is longer than 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(content, complaint):
    with pytest.raises(ResultsError, match=re.escape(complaint)):
        read_results(content)


@pytest.mark.parametrize(
    ("limit", "value", "content", "complaint"),
    [
        ("MAX_RECORDS", 5, CLEAN, "more than 5 records"),
        ("MAX_RECORDS", 5, b"\n" * 11, "more than 10 lines"),
        ("MAX_ITEMS", 10, CLEAN, "more than 10 items"),
        ("MAX_RESULTS_BYTES", 1 << 20, gzip.compress((b" " * 999 + b"\n") * 2000), "than 1 MiB"),
    ],
    ids=["records", "lines", "items", "gzip bomb"],
)
def test_limits_hold(monkeypatch, limit, value, content, complaint):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ResultsError, match=complaint):
        read_results(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_is_cut_off_inside_a_character_keeps_the_rest(encoding):
    text = CLEAN.decode() + OPENING.decode() + '{"type":"test","id":"caf\xe9'
    *whole, torn = read_results(text.encode(encoding)[:-1]).sections
    assert whole == [BASE, HEAD]
    assert "cut off" in torn.damage


def test_errors_name_the_file(tmp_path):
    with pytest.raises(ResultsError, match=r"nothing\.jsonl: No such file"):
        read_results(tmp_path / "nothing.jsonl")
    (tmp_path / "bad.jsonl").write_text("\n\nhello")
    with pytest.raises(ResultsError, match=r"bad\.jsonl: line 3"):
        read_results(tmp_path / "bad.jsonl")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_off_file_keeps_what_it_holds_and_is_never_complete(pack):
    content = pack(jsonl(HEAD))
    kept = set()
    for size in range(len(content) // 2, len(content) - 12, 23):
        head = read_results(content[:size]).side("head")
        assert not head.complete
        assert "cut off" in head.damage
        assert head.launches == HEAD.launches[: len(head.launches)]
        kept.add(len(head.launches))
    assert len(kept) > 1


@pytest.mark.parametrize("between", [b"", b"\n"])
def test_a_side_killed_within_a_line_does_not_spoil_the_next(between):
    results = read_results(jsonl(BASE)[:-20] + between + jsonl(HEAD))
    assert "cut off" in results.side("base").damage
    assert results.side("head") == HEAD


def test_wrong_closing_counts_are_damage():
    lines = jsonl(HEAD).splitlines(keepends=True)
    head = read_results(b"".join(lines[:1] + lines[2:])).side("head")
    assert not head.complete
    assert "(tests: 2, launches: 3) are not the file's (tests: 2, launches: 2)" in head.damage


def test_sides_are_found_by_name():
    results = read_results(jsonl(section(), HEAD))
    assert results.side("head") == HEAD
    assert "no section for the base side" in results.side("base").damage
    assert results.side_or_last("base") == HEAD


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.randoms(use_true_random=False), JSON)
def test_any_value_in_any_place_gives_a_report_or_a_clear_error(chance, value):
    from passblame.compare import compare
    from passblame.report import CellResult, Report, render

    rows = [json.loads(line) for line in jsonl(HEAD).splitlines()]
    place = chance.choice(rows)
    key = chance.choice(list(place))
    while isinstance(inner := place[key], dict | list) and inner and chance.random() < 0.8:
        place, key = (
            inner,
            chance.choice(list(inner if isinstance(inner, dict) else range(len(inner)))),
        )
    place[key] = value
    try:
        head = read_results("\n".join(map(json.dumps, rows)).encode()).side("head")
    except ResultsError as error:
        assert re.match(r"line \d+", str(error))
    else:
        report = Report((CellResult(comparison=compare(BASE, head)),))
        assert render(report, "markdown").startswith("### ")
        assert json.loads(render(report, "json"))["verdict"] != "clean"


def test_the_doc_names_every_field_and_value():
    for name, kind in vars(records).items():
        if dataclasses.is_dataclass(kind):
            (part,) = re.findall(rf"^### {name}\n(.*?)(?=^#)", DOC, re.DOTALL | re.MULTILINE)
            names = [f"`{field.name}`" for field in dataclasses.fields(kind)]
            assert [each for each in names if each not in part] == [], name
        elif isinstance(kind, type) and issubclass(kind, Enum):
            assert [each for each in kind if f"`{each.value}`" not in DOC] == []


def test_the_doc_gives_the_limits():
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            shown = f"{value >> 20} MiB" if name.endswith("BYTES") else f"{value:,}"
            assert f"| {shown}" in DOC, name
