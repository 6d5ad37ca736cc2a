"""Files that a release wrote open whole in every later one. Never rewrite those in `released/`."""

import dataclasses
import json
from pathlib import Path

import pytest

from passblame.compare import compare
from passblame.results import read_results

FILES = sorted(Path(__file__).with_name("released").glob("*.jsonl"))


def holds(read, written):
    """Later releases may add fields."""
    if isinstance(written, dict):
        return all(key in read and holds(read[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_field_is_read_and_the_finding_keeps_its_id(file):
    head = read_results(file).side("head")
    records = {
        "environment": iter([head.environment]),
        "test": iter(head.tests),
        "launch": iter(head.launches),
        "end": iter([head.end]),
    }
    for written in map(json.loads, file.read_text().splitlines()):
        assert holds(dataclasses.asdict(next(records[written.pop("type")])), written)
    assert [finding.id for finding in compare(None, head).findings] == ["wrong-values-7f3100c3"]
