"""Parses generic-form TTIR and TTGIR, and executes it with numpy.

See `docs/internals/executor.md`.
"""

from passblame_runner.semantics.differences import Difference
from passblame_runner.semantics.execution import DEFAULT_BUDGET, Execution, execute
from passblame_runner.semantics.ir.parser import parse
from passblame_runner.semantics.ir.tree import Block, BlockArgument, Module, Op, to_text
from passblame_runner.semantics.model import (
    UNWRITTEN_WORD,
    Argument,
    Call,
    Descriptor,
    Fault,
    FaultKind,
    NotJudged,
    ParseError,
    Storage,
    Tensor,
)
from passblame_runner.semantics.program import Program, load
from passblame_runner.semantics.reference import Reference, Sample

__all__ = [
    "DEFAULT_BUDGET",
    "UNWRITTEN_WORD",
    "Argument",
    "Block",
    "BlockArgument",
    "Call",
    "Descriptor",
    "Difference",
    "Execution",
    "Fault",
    "FaultKind",
    "Module",
    "NotJudged",
    "Op",
    "ParseError",
    "Program",
    "Reference",
    "Sample",
    "Storage",
    "Tensor",
    "execute",
    "load",
    "parse",
    "to_text",
]
