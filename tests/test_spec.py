import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.spec import (
    Cell,
    JobKind,
    JobSpec,
    Recipe,
    Side,
    SpecError,
    baseline_key,
    from_json,
    to_json,
)

BASE = Side("base", "a" * 40, Recipe("3.12", ("triton==3.8.0",), "r.txt", "make"))
SPEC = JobSpec("1", JobKind.VALIDATE, "o/n", Cell(labels=("gpu",)), (BASE, Side("head", None)))
texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\n"))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(texts).map(tuple), texts)
def test_a_spec_survives_json(arguments, id):
    spec = replace(SPEC, id=id, pytest_args=arguments, only_tests=arguments)
    assert from_json(to_json(spec)) == from_json(to_json(spec).encode("utf-16")) == spec


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2, "later": 1}, "has version 2"),
        ({"later": 1}, "`spec.later` is unknown; valid fields: id, kind"),
        ({"cell": {"later": None}}, "`spec.cell.later` is unknown"),
        ({"rounds": None}, "`spec.rounds` cannot be null"),
        ({"reduce": 0}, "`spec.reduce` must be true or false"),
        ({"kind": "bisect"}, "valid values: validate, retry"),
        ({"budget_seconds": True}, "budget_seconds` must be a whole number"),
        ({"budget_seconds": 0}, "at least 1"),
        ({"pytest_args": "tests"}, "pytest_args` must be a list"),
        ({"pytest_args": ["a\0"]}, "pytest_args` holds a character"),
        ({"cell": {"arch": "sm_1"}}, "not one of sm_80"),
        ({"sides": []}, "base, head, or one of each"),
        ({"sides": [{"name": "../x", "commit": None}]}, "base, head, or one of each"),
        ({"sides": [{"name": "head"}]}, "sides.commit` is missing"),
        ({"sides": [{"name": "head", "commit": "--upload-pack=x"}]}, "a full SHA"),
    ],
)
def test_a_wrong_field_is_named(change, words):
    with pytest.raises(SpecError, match=words):
        from_json(json.dumps(json.loads(to_json(SPEC)) | change))


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000, b"\xff", " " * (5 << 20)], ids=range(5))
def test_other_text_is_refused(text):
    with pytest.raises(SpecError):
        from_json(text)


def test_a_baseline_s_key_follows_what_decides_its_results():
    key = baseline_key(SPEC, BASE)
    renamed = replace(SPEC.cell, name="other")
    same = replace(SPEC, id="2", budget_seconds=5, reduce=True, cell=renamed, sides=(BASE,))
    assert baseline_key(same, BASE) == key
    specs = [
        replace(SPEC, repository="o/other"),
        replace(SPEC, pytest_args=("-k", "x")),
        replace(SPEC, only_tests=("a::b",)),
        replace(SPEC, cell=Cell()),
        replace(SPEC, cell=replace(SPEC.cell, arch="sm_80")),
        replace(SPEC, cell=replace(SPEC.cell, device="cuda")),
    ]
    sides = [replace(BASE, commit="b" * 40), replace(BASE, recipe=Recipe())]
    keys = [baseline_key(spec, BASE) for spec in specs] + [baseline_key(SPEC, s) for s in sides]
    assert len({key, *keys}) == 9
