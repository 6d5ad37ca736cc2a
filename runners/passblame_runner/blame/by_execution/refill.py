"""Executes a launch with other values in its undefined lanes, for a test that is run again."""

import numpy as np

from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel
from passblame_runner.semantics import Call, Execution, NotJudged, execute
from passblame_runner.semantics.fills import Fills
from passblame_runner.semantics.memory import element_format, typed


def refilled(compiled: CompiledKernel, call: Call, fills: Fills) -> Execution:
    """Raises NotJudged for values with which a pass would show nothing."""
    program = compiled.program(compiled.pipeline.source)
    execution = execute(program, call, check_faults=False, fills=fills)
    if execution.sampled:
        raise NotJudged("it was only sampled")
    # Two results that are both infinite agree, and a NaN exceeds no tolerance.
    spoiled = _not_finite(execution) if fills else 0
    if spoiled and spoiled > _not_finite(compiled.run(call)):
        raise NotJudged("the fill makes its results infinite or NaN")
    return execution


def _not_finite(execution: Execution) -> int:
    count = 0
    for buffer in execution.machine.memory.buffers.values():
        formats = {element_format(each.tensor) for each in buffer.extents if each.tensor}
        for format in formats:
            if buffer.written and format.is_float:
                count += int((~np.isfinite(format.decode(typed(buffer.data, format.raw)))).sum())
    return count
