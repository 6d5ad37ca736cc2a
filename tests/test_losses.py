"""Which changes of resources matter."""

from dataclasses import fields, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.losses import RULES, grave_losses, guide, losses
from passblame_runner.records import Resources
from tests.pairing.samples import USUAL, changed


def names(rules):
    return [rule.field for rule in rules]


@pytest.mark.parametrize(
    ("head", "lost", "grave"),
    [
        (changed(shared=245_760, blocks=0, occupancy=0), "shared", False),
        (changed(spilled=16), "spilled", False),
        (changed(spilled=96), "spilled", True),
        (changed(tensor_core_kind="mma"), "tensor_core_kind", False),
        (changed(tensor_core_kind="", tensor_core=0), "tensor_core_kind", True),
        (changed(async_copies=0, loads=3), "async_copies", True),
        (changed(async_copies=6, loads=2), "async_copies", False),
        (changed(load_bits=64, async_copies=24), "load_bits", False),
        (changed(store_bits=32, stores=7), "store_bits", True),
        (changed(blocks=4, occupancy=25), "occupancy", False),
        (changed(shared=40_000), "shared", False),
        (changed(registers=88, blocks=6), "registers", False),
        (changed(shuffles=17), "shuffles", False),
        (changed(barriers=10), "barriers", False),
        (changed(shared_accesses=40), "shared_accesses", False),
        (changed(tensor_core=8), "tensor_core", False),
        (changed(loads=8), "loads", False),
        (changed(stores=12), "stores", False),
        (changed(instructions=600), "instructions", False),
        (changed(loop_instructions=150), "loop_instructions", False),
    ],
)
def test_a_loss(head, lost, grave):
    assert names(losses(USUAL, head)) == [lost]
    assert bool(grave_losses(USUAL, head)) == grave


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (changed(blocks=16, occupancy=100), changed(registers=38, blocks=12, occupancy=75)),
        (changed(blocks=12, occupancy=75), USUAL),
        (USUAL, changed(spilled=8)),
        (USUAL, changed(shuffles=8, barriers=9)),
        (changed(async_copies=24, load_bits=64), USUAL),  # fewer copies, since they are wider
        (USUAL, changed(store_bits=32)),  # a smaller block, and no more stores
        (changed(shared_accesses=32), changed(shuffles=17)),  # in place of shared memory
        (changed(async_copies=0, shared=8192, blocks=16, barriers=2), USUAL),  # now pipelined
        (USUAL, changed(loops=0, instructions=1200, barriers=20, stores=16)),  # unrolled
        (changed(blocks=0, shared=300_000), changed(shuffles=99)),  # base could not launch
    ],
)
def test_no_loss(base, head):
    assert names(losses(base, head)) == []


def test_the_search_follows_structure_rather_than_register_allocation():
    assert guide(USUAL, changed(spilled=96, shuffles=17)).field == "shuffles"
    assert guide(USUAL, changed(spilled=96)).field == "spilled"


COUNTS = {f.name: st.integers(0, 300) for f in fields(Resources) if f.type is int}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.builds(Resources, binary=st.just("one"), **COUNTS))
def test_equal_resources_are_never_a_loss(resources):
    assert losses(resources, replace(resources, binary="other")) == ()


def test_the_doc_lists_every_rule():
    doc = (Path(__file__).parents[1] / "docs/internals/costs.md").read_text()
    assert [rule.field for rule in RULES if f"| `{rule.field}`" not in doc] == []
