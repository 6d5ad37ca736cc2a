"""The results, job specs and reproducer that a release wrote open whole in every later one."""

import dataclasses
import gzip
import io
import json
import re
import subprocess
import sys
import zipfile
import zlib

import pytest

from passblame.compare import compare
from passblame.results import read_results
from passblame.spec import Cell, JobKind, JobSpec, Recipe, Side, from_json, to_json
from tests.released.kept import GITHUB, KEPT, assert_holds, rows_in, unpack_database


def test_every_field_of_results_is_read_and_the_finding_keeps_its_id():
    file = KEPT / "version-1.jsonl"
    head = read_results(file).side("head")
    records = {
        "environment": iter([head.environment]),
        "test": iter(head.tests),
        "launch": iter(head.launches),
        "end": iter([head.end]),
    }
    for written in map(json.loads, file.read_text().splitlines()):
        assert_holds(dataclasses.asdict(next(records[written.pop("type")])), written)
    assert [finding.id for finding in compare(None, head).findings] == ["wrong-values-7f3100c3"]


@pytest.mark.parametrize("kind", ["validate", "retry", "pair", "trace"])
def test_every_field_of_a_spec_is_read_and_written_back(kind):
    text = (KEPT / "specs" / f"{kind}.json").read_bytes()
    spec = from_json(text)
    assert spec.kind is JobKind(kind)
    assert_holds(dataclasses.asdict(spec), json.loads(text))
    assert_holds(json.loads(to_json(spec)), json.loads(text))
    assert from_json(to_json(spec)) == spec


def test_a_spec_means_what_it_did():
    def side(name, triton):
        recipe = Recipe(
            python="3.12",
            packages=(f"triton=={triton}", "einops"),
            requirements="requirements.txt",
            install="pip install -e .",
        )
        return Side(name, GITHUB["pull"][name], recipe)

    assert from_json((KEPT / "specs/pair.json").read_bytes()) == JobSpec(
        id="58373bfa9f83b07a",
        kind=JobKind("pair"),
        repository="kernels/attention",
        cell=Cell(name="a100", arch="sm_80", device="cuda", labels=("self-hosted", "a100")),
        sides=(side("base", "3.5.1"), side("head", "3.8.0")),
        pytest_args=("tests", "-x"),
        only_tests=(
            "tests/test_pooling.py::test_no_events",
            "tests/test_scoring.py::test_blend[größe-1]",
        ),
        budget_seconds=600,
        reduce=True,
        profile=True,
        trace="proton",
    )


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ([], 1, "The fault shows (wrong-values)"),
        (["--with", "triton==3.9.0"], 0, "The fault does not show"),
    ],
)
def test_the_reproducer_replays(tmp_path, options, code, said):
    command = [sys.executable, "-m", "passblame", "replay", "--python", sys.executable, *options]
    done = subprocess.run(
        [*command, KEPT / "reproducer.zip"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == code, done.stderr
    assert said in done.stdout and "tritongpu-fuse-nested-loops" in done.stdout


def unpacked(data):
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if not data.startswith(b"PK\3\4"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b"\n".join(map(archive.read, archive.namelist()))


def test_nothing_kept_names_the_machine_that_wrote_it(tmp_path):
    contents = [path.read_bytes() for path in KEPT.rglob("*") if path.is_file()]
    files = rows_in(unpack_database(tmp_path / "kept.db"))["files"]
    contents += [zlib.decompress(file["deflated"]) for file in files]
    text = b"\n".join(map(unpacked, contents))
    assert not re.findall(rb"(?<![\w.])/(?:home|opt|root|tmp|usr|work)/\S*", text)
    hosts = set(re.findall(rb"https?://([\w.-]+)[:/]", text))
    assert hosts == {b"127.0.0.1", b"passblame.example"}
