"""Wrong or endless IR ends in NotJudged or a fault, and large launches are sampled."""

import contextlib
import random
import threading

import numpy as np
import pytest
import triton
import triton.language as tl

from passblame_runner.semantics import (
    Call,
    FaultKind,
    NotJudged,
    ParseError,
    Reference,
    execute,
    load,
    parse,
    to_text,
)
from tests.semantics.launching import Launch, read, tensor
from tests.semantics.modules import module, run
from tests.semantics.test_pipelines import attention, descriptors

SPIN = """
"scf.while"() ({
  %seen = "tt.atomic_cas"(%out, %c0, %c1) : (!tt.ptr<i32>, i32, i32) -> i32
  %busy = "arith.cmpi"(%seen, %c0) <{predicate = 1 : i64}> : (i32, i32) -> i1
  "scf.condition"(%busy) : (i1) -> ()
}, {
  "scf.yield"() : () -> ()
}) : () -> ()
"""
ENDLESS = {
    # Another stream may write what this launch never does.
    "write that never comes": SPIN.replace("%c0, %c1", "%c1, %c1").replace("n, %c0", "n, %c1"),
    "step is not positive": """"scf.for"(%c0, %c1, %c0) ({
        ^bb0(%i: i32): "scf.yield"() : () -> () }) : (i32, i32, i32) -> ()""",
    "exceed the budget, or never end": '"cf.br"()[^a] : () -> () ^a: "cf.br"()[^a] : () -> () ^b:',
    "nest more than 64": '"tt.call"(%out) <{callee = @kernel}> : (!tt.ptr<i32>) -> ()',
    "empty or too large": """
        %big = "tt.splat"(%out) : (!tt.ptr<i32>) -> tensor<999999x999999x!tt.ptr<i32>>
        %v = "tt.load"(%big) : (tensor<999999x999999x!tt.ptr<i32>>) -> tensor<999999x999999xi32>""",
    "cannot follow this module": '"tt.store"(%c0, %out) : (!tt.ptr<i32>, i32) -> ()',
}


@pytest.mark.parametrize("reason", ENDLESS)
def test_what_cannot_be_executed_is_not_judged(reason):
    threads = threading.active_count()
    with pytest.raises(NotJudged, match=reason):
        run(ENDLESS[reason], grid=5, budget=1e8)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    "loop", [SPIN, SPIN.replace("(%busy)", "(%true)").replace("tt.atomic_cas", "arith.select")]
)
def test_a_loop_that_is_shown_never_to_end_is_a_fault(loop):
    execution = execute(load(module(loop)), Call((5, 1, 1), (tensor([0], "i32"),)))
    assert [fault.kind for fault in execution.faults] == [FaultKind.DEADLOCK]


def test_a_loop_that_a_pass_made_endless_is_a_difference():
    reference = Reference(load(module("")), Call((1, 1, 1), (tensor([0], "i32"),)))
    endless = load(module(ENDLESS["step is not positive"]))
    assert "a loop never ends" in reference.compare(endless).message


def test_every_unknown_op_is_named():
    with pytest.raises(NotJudged) as refusal:
        load(module('"b.outer"() ({ "a.inner"() : () -> () }) : () -> () "c.last"() : () -> ()'))
    assert refusal.value.ops == ("a.inner", "b.outer", "c.last")


@pytest.mark.parametrize("address", [0, -8, 2**63 - 4])
def test_a_wild_address_is_a_fault(address):
    body = f"""%a = "arith.constant"() <{{value = {address} : i64}}> : () -> i64
        %p = "tt.int_to_ptr"(%a) : (i64) -> !tt.ptr<i32>
        "tt.store"(%p, %c1) : (!tt.ptr<i32>, i32) -> ()"""
    assert [fault.kind for fault in run(body).faults] == [FaultKind.OUT_OF_BOUNDS_WRITE]


@triton.jit
def fill_kernel(out):
    tl.store(out + tl.program_id(0) * 4096 + tl.arange(0, 4096), 1)


@pytest.mark.parametrize("budget", [2e5, 2e6, 1e7])
def test_a_launch_over_its_budget_is_sampled_from_first_to_last(budget):
    out = tensor(np.zeros((4000, 4096), np.int8))
    launch = Launch(fill_kernel, (4000,), out)
    program = load(launch.source)
    reference = Reference(program, launch.call, budget=budget)
    assert reference.execution.sampled
    assert reference.execution.batches == execute(program, launch.call, budget=budget).batches
    assert reference.compare(program) is None
    assert reference.compare_memory({out.storage: np.ones(out.storage.data.size, np.uint8)}) is None
    assert reference.compare_memory({out.storage: out.storage.data})
    reference.execution.commit()
    ran = read(out).all(1)
    assert ran[[0, -1]].all()
    assert ran.sum() < 2000
    assert not execute(program, launch.call).sampled


@pytest.mark.parametrize("make", [attention, descriptors])
def test_modules_with_operands_and_attributes_at_random_never_crash(make):
    launch, *_ = make()
    chance, outcomes = random.Random(0), set()
    for trial in range(60):
        tree = parse(launch.modules[-1 if trial % 3 else 0][1])
        ops = [op for op in tree.walk() if op.operands]
        for op in chance.sample(ops, 2):
            names = [
                name
                for other in ops[: ops.index(op)]
                for name, kind in zip(other.operands, other.operand_types, strict=True)
                if kind == op.operand_types[-1] or trial % 5 == 0
            ]
            op.operands[-1] = chance.choice(names or op.operands)
        outcome = "refused"
        with contextlib.suppress(NotJudged, ParseError):
            outcome = "differs" if launch.reference.compare(load(to_text(tree))) else "agrees"
        outcomes.add(outcome)
    assert {"refused", "differs"} <= outcomes
