from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.compilers.stepped import PassRun, Step
from passblame_runner.pairing.alignment import align


def links(base, head):
    steps = [[Step(PassRun(name), "ttgir") for name in side] for side in (base, head)]
    return [(link.base, link.head) for link in align(*steps)]


def test_a_pass_that_one_side_lacks_is_a_link_of_its_own():
    found = links(["a", "pipeline", "z"], ["a", "cse", "z"])
    assert found == [(0, 0), (1, None), (None, 1), (2, 2)]


def test_a_renamed_pass_is_one_link():
    found = links(["a", "allocate-shared", "z"], ["a", "new", "allocate-shared-nv", "z"])
    assert found == [(0, 0), (None, 1), (1, 2), (2, 3)]


PIPELINES = st.lists(st.sampled_from(["a", "a-nv", "b", "c", "c-d", "e"]), max_size=12)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(PIPELINES, PIPELINES)
def test_every_pass_is_on_the_path_once_and_in_order(base, head):
    found = links(base, head)
    for at, side in enumerate((base, head)):
        assert [link[at] for link in found if link[at] is not None] == list(range(len(side)))
