"""A conftest for suites under test: makes one of Triton's real passes misbehave."""

import os
import random
import time

import pytest
from triton._C.libtriton import ir

ARITHMETIC = {"arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.xori", "arith.addi"}


def pass_name(manager):
    return manager.get_pipeline_str().removeprefix("any(").split("{")[0].rstrip(")")


def drop_an_operation(module, seed):
    """Its users get its first operand in place of its result."""
    ops = []
    module.walk(lambda op: ops.append(op) if op.get_name() in ARITHMETIC else None)
    tensors = [op for op in ops if str(op.get_result(0).get_type()).startswith("tensor")]
    floats = [op for op in tensors if op.get_name() != "arith.addi"]
    op = random.Random(seed).choice(floats)
    op.get_result(0).replace_all_uses_with(op.get_operand(0))


def spin(module, seed):
    while True:
        time.process_time()


FAULTS = {"values": drop_an_operation, "abort": lambda module, seed: os.abort(), "hang": spin}


@pytest.fixture
def plant(monkeypatch):
    def plant(fault, name, occurrence=0, seed=0):
        real, runs = ir.pass_manager.run, []

        def run(manager, module, *arguments):
            real(manager, module, *arguments)
            runs.append(pass_name(manager))  # each compile is a fork, so it counts from none
            if runs[-1] == name and runs.count(name) == occurrence + 1:
                FAULTS[fault](module, seed)

        monkeypatch.setattr(ir.pass_manager, "run", run)

    return plant
