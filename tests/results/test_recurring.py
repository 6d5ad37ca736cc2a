"""The quick way through a launch's line gives what the slow way does."""

import json

import pytest

from passblame.results import ResultsError, read_results
from passblame_runner.records import Resources
from tests.results.samples import fault, jsonl, launch, section

KEYS = ',"location":{},"seconds":1,"resources":{},"inputs":'
LAUNCHES = (
    launch(resources=Resources("a", registers=7), seconds=0.5, inputs="x"),
    launch(resources=Resources("a", registers=7), seconds=0.25, ordinal=1),
    launch(fault(), resources=Resources("b", settings=KEYS), reason=KEYS),
    launch(test="t.py::t[{a}]" + KEYS, repeat=True),
)
CONTENT = jsonl(section(*LAUNCHES))


def test_launches_read_the_same_in_any_layout():
    spaced = "\n".join(json.dumps(json.loads(line)) for line in CONTENT.splitlines()).encode()
    assert read_results(CONTENT).side("head").launches == LAUNCHES
    assert read_results(spaced) == read_results(CONTENT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"registers":7', b'"registers":"7"', "line 2: `resources.registers` must be"),
        (b'"seconds":0.5', b'"seconds":[]', "line 2: `seconds` must be"),
        (b'"verdict":"agrees",', b"", "line 2: `verdict` is missing"),
        (b'"ordinal":0', b'"ordinal":00', "line 2, column"),
        (b'"sampled":false', b'"sampled":fals', "line 2, column"),
        (b'{"type":"environment"', b'{oops}\n{"type":"environment"', "line 1, column 2"),
    ],
)
def test_a_fault_in_any_part_is_still_named(old, new, message):
    with pytest.raises(ResultsError, match=message):
        read_results(CONTENT.replace(old, new))
