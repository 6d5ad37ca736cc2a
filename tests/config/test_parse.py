import contextlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from passblame.config import (
    MAX_CONFIG_BYTES,
    Config,
    ConfigError,
    Known,
    Triggers,
    Workflow,
    job_spec,
    parse_config,
)
from passblame.config.parse import schema
from passblame.spec import DEVICES, Cell, Recipe, from_json, to_json
from passblame_runner.gpus import GPUS
from passblame_runner.records import Kind

DOC = Path(__file__).parents[2] / "docs/reference/config.md"
WHOLE = """\
version: 1
tests: tests -k 'not slow'  # as in a shell
python: 3.10
packages: [einops, triton==3.5.1]
requirements: ./ci/requirements.txt
install: |
  pip install -e .
  make
timeout-minutes: 90
engine: actions
workflow:
  repository: owner/private-ci
matrix:
  - &usual
    name: h100
    device: cuda
    labels: [self-hosted, no]
  - <<: *usual
    name: next
    arch: sm_80
    python: "3.12"
    packages: triton==3.8.0
block: [wrong-values, crash]
triggers:
  ignore-paths: docs
  drafts: yes
known:
  - id: crash-12e45678
    reason: Déjà reported
reduce: off
templates: .github/passblame/
"""


def mistakes(text):
    with pytest.raises(ConfigError) as caught:
        parse_config(text if isinstance(text, bytes) else text.encode())
    return "\n".join(map(str, caught.value.mistakes))


def test_every_key_is_read():
    config = parse_config(WHOLE.encode())
    pins = ("einops", "triton==3.5.1")
    assert config.tests == ("tests", "-k", "not slow")
    assert config.recipe == Recipe("3.10", pins, "ci/requirements.txt", "pip install -e .\nmake")
    assert (config.timeout_minutes, config.engine, config.reduce) == (90, "actions", False)
    assert config.workflow == Workflow(repository="owner/private-ci")
    assert config.block == {Kind.WRONG_VALUES, Kind.CRASH}
    assert config.triggers == Triggers(ignore_paths=("docs",), drafts=True)
    assert config.known == (Known("crash-12e45678", "Déjà reported"),)
    assert config.templates == ".github/passblame"
    first, second = config.matrix
    assert first.recipe == config.recipe
    assert second.cell == Cell("next", "sm_80", "cuda", ("self-hosted", "no"))
    assert (second.recipe.python, second.recipe.packages) == ("3.12", ("triton==3.8.0", *pins))


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "tests:\nknown:\nmatrix: ~\n"])
def test_what_is_left_out_takes_its_default(text):
    assert parse_config(text.encode()) == Config()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", "\t\n"])
def test_a_file_reads_alike_however_it_was_saved(encoding, ending):
    saved = WHOLE.replace("engine: actions", "engine:\tActions\t# x").replace("\n", ending)
    saved = saved.replace("reduce: ", "reduce:\xa0")
    assert parse_config(saved.encode(encoding)) == parse_config(WHOLE.encode())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\ntest: a", "line 2: unknown key `test`. Did you mean `tests`? Valid keys: version,"),
        ("timeout_minutes: 5", "Did you mean `timeout-minutes`?"),
        ("arch: sm_90", "It belongs under `matrix`."),
        ("engine: action", "Did you mean `actions`? Valid values: local, actions"),
        ("matrix:\n- name: a\n- name: b\n  arch: sm90", "line 4: `matrix.arch` cannot be `sm90`"),
        ("matrix:\n- name: a\n- name: A", "line 3: two cells are named `A`"),
        ("matrix:\n- arch: sm_80", "line 2: an item of `matrix` needs `name`"),
        ("matrix: []", "`matrix` is empty"),
        ("block:\n- crash\n- crashes", "line 3: an item of `block` cannot be `crashes`"),
        ("known:\n- id: crash-12345678", "line 2: an item of `known` needs `reason`"),
        ("known:\n- id: pool\n  reason: x", "line 2: `known.id` must be a finding's id"),
        ("version: 2", "cannot be `2`. Valid values: 1"),
        ("timeout-minutes: 1h", "must be a whole number, not `1h`"),
        ("timeout-minutes: 0", "must be from 1 to 1440"),
        ("reduce: maybe", "must be true or false"),
        ("requirements: a/../../r.txt", "must be a path inside the repository"),
        ("packages:\n- a\n- triton=3.8", "line 3: an item of `packages` must be one requirement"),
        ("tests: a 'b", "no closing quotation"),
        ("workflow: {file: a.yml}", "no effect without `engine: actions`"),
        ("tests: a\n\ntests: b", "line 3: `tests` is given twice, first on line 1"),
        ("triggers:\n\tdrafts: true", "line 2: YAML does not allow a tab here"),
        ("triggers:\n  paths:\n  - **/*.py", "line 3: a value that starts with * must be in"),
        ("triggers:\n  paths:\n  - !docs", "line 3: a value that starts with ! must be in"),
        ("a: 1\ntests: 'a\n\n", "line 2: this is not valid YAML"),
        ("tests: a\n---\ntests: b", "line 3: a second document"),
        ("- tests", "the file must be a set of `key: value` lines, not a list"),
        (b"\ninstall: caf\xe9 x", "line 2: this is not UTF-8 text"),
        ("\n\ntests: \x07", "line 3: the control character U+0007"),
        ('tests: "\\0"', "not a character of text"),
    ],
)
def test_a_mistake_comes_with_its_line_and_the_way_out(text, words):
    assert words in mistakes(text)


def test_all_mistakes_are_reported_at_once():
    assert re.findall(r"line (\d)", mistakes("zz: 1\nreduce: 3\nengine: x")) == ["1", "2", "3"]


def bomb(first, level):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n}: &a{n} {level.format(', '.join([f'*a{n - 1}'] * 9))}\n" for n in range(1, 12)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (bomb("[x]", "[{}]"), "aliases written out"),
        (bomb("{x: y}", "{{<<: [{}]}}"), "aliases written out"),
        (f"a: &a {'x' * 100_000}\ntests: [{'*a,' * 100}]", "aliases written out"),
        ("tests: &a [*a]", "nested more than 20"),
        ("tests: " + "[" * 100_000, "nested more than 20"),
        ("- " * 100_000, "nested more than 20"),
        ("#" * (MAX_CONFIG_BYTES + 1), "larger than 256 KiB"),
    ],
    ids=range(7),
)
def test_files_past_the_limits_are_refused(text, words):
    assert words in mistakes(text)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, len(WHOLE)), st.integers(0, 30), st.text("\n\t -:[]{}&*!|'\"\\U#?<%1a\0"))
def test_a_damaged_file_gives_a_config_that_runs_or_a_mistake(at, cut, text):
    with contextlib.suppress(ConfigError):
        config = parse_config((WHOLE[:at] + text + WHOLE[at + cut :]).encode())
        spec = job_spec(config, config.matrix[0], id="1", repository="o/n", head="a" * 40)
        assert from_json(to_json(spec)) == spec


def test_the_schema_agrees_with_the_code():
    Draft202012Validator.check_schema(schema())
    keys = schema()["properties"]
    cell = schema()["$defs"]
    assert (cell["arch"]["enum"], cell["device"]["enum"]) == (list(GPUS), list(DEVICES))
    assert set(keys["block"]["items"]["enum"]) == set(Kind) - {Kind.LOST_COVERAGE}
    defaults = {key: rules["default"] for key, rules in keys.items() if "default" in rules}
    assert parse_config(json.dumps(defaults).encode()) == Config()


def test_the_manual_names_every_key_and_its_examples_are_valid():
    text = DOC.read_text()
    assert [key for key in schema()["properties"] if f"`{key}`" not in text] == []
    examples = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert examples and all(parse_config(each.encode()) != Config() for each in examples)


def test_a_job_has_a_side_per_commit_and_a_filter_narrows_the_config_s_own():
    config = parse_config(WHOLE.encode())
    cell = config.matrix[1]
    spec = job_spec(config, cell, id="1", repository="o/n", base="a" * 40, keyword="--pdb")
    assert [(side.name, side.recipe) for side in spec.sides] == [("base", cell.recipe)]
    assert (spec.cell, spec.budget_seconds) == (cell.cell, 5400)
    assert spec.pytest_args[-2:] == ("-k", "(not slow) and (--pdb)")
