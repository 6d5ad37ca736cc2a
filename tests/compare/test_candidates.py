"""A good base narrows candidates to where its pipeline and head's part."""

import pytest

from passblame.compare.candidates import narrowed
from passblame_runner.records import Confidence, Culprit, Launch, Stage, Verdict

CANDIDATES = Culprit(None, Confidence.LOCATED, candidates=("A", "C", "D"))


def compiled(text):
    """The source's digest, then the outputs of passes A, B, C and D. `|` ends a stage."""
    names = iter("ABCD")
    stages = [
        Stage(str(at), "", tuple(next(names) for _ in part), tuple(c.strip(".") for c in part))
        for at, part in enumerate(text[1:].split("|"))
    ]
    return Launch("test", "kernel", 0, Verdict.AGREES, inputs=text[0], stages=tuple(stages))


@pytest.mark.parametrize(
    ("base", "head", "candidates", "parted"),
    [
        ("sabcd", "swxyz", "A", True),
        ("sabcd", "sabyz", "C", True),
        ("sabcd", "swbyz", "C", True),  # a difference that does not last
        ("sa|bcd", "sw|bcz", "A", True),  # unless its stage ends with it
        ("sabcd", "saxyz", "CD", False),  # at a pass that was cleared
        ("sabcd", "twxyz", "ACD", False),  # another source
        ("sab??", "sabyz", "ACD", False),
        ("sabcd", "sabc.", "ACD", False),  # head lacks a change
    ],
)
def test_candidates_are_narrowed(base, head, candidates, parted):
    found = narrowed(CANDIDATES, [(compiled(base), compiled(head))])
    assert (found.name, found.candidates, found.parted) == (None, tuple(candidates), parted)


def test_pipelines_that_never_part_clear_every_pass():
    assert narrowed(CANDIDATES, [(compiled("sabcd"), compiled("sabcd"))]) is None


def test_a_compile_that_base_lacks_narrows_nothing():
    twins = [(compiled("sabcd"), compiled("sabyz")), (None, compiled("sabcd"))]
    assert narrowed(CANDIDATES, twins) == CANDIDATES
