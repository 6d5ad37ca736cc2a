"""What each instruction does. Importing a module enters its instructions in the table."""

from passblame_runner.semantics.ptx.instructions import (  # noqa: F401
    atomics,
    barriers,
    bits,
    comparisons,
    conversions,
    copies,
    floats,
    integers,
    matrices,
    moves,
    tensor_dots,
    tensor_memory,
    transfers,
    warps,
)
