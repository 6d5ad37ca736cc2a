"""Holds the PTX executor against launches that `tests/device/recorder.py` recorded on a GPU.

    python -m benchmarks.ptx_calibration FOLDER [JOBS]

Each launch's whole grid is executed. Those that are not bit-exact in floats alone are listed.
"""

import math
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from passblame_runner import calls
from passblame_runner.semantics import NotJudged, Reference, load
from passblame_runner.semantics.launch import in_batches
from passblame_runner.semantics.memory import element_format, typed
from passblame_runner.semantics.ptx import check, launch
from tests.device import recorder

EXACT, FLOATS = "bit-exact", "floats within the policy"


def outcome(file: Path) -> tuple[str, str]:
    recorded = recorder.load(file)
    try:
        return compared(recorded), f"{file.stem} {recorded.test}"
    except NotJudged as error:
        return "refused", f"{file.stem} {recorded.test}: {error}"


def compared(recorded: recorder.Recorded) -> str:
    call, binary, gpu = recorded.call, recorded.binary, recorded.left
    launch.load(binary.text)
    try:
        source = load(recorded.module)
        call = check.with_bits(call, source)
    except NotJudged:
        source = None
    size = 1 if source and source.order_matters else 64
    run = launch.run(binary, call, in_batches(np.arange(math.prod(call.grid)), size), check.BUDGET)
    ours = {storage: storage.data for storage in gpu}
    ours |= {each.storage: each.holding(each.storage.parts()) for each in run.memory.allocations}
    differing = [each for each in gpu if (ours[each] != gpu[each]).any()]
    if run.trap or not differing:
        return "different" if run.trap else EXACT
    if source is None:
        return "different, and its source cannot be executed"
    reference = Reference(source, recorded.call)
    if reference.compare_memory(ours) or reference.compare_memory(gpu):
        return "different"
    formats = {each.storage: element_format(each) for each in calls.tensors(call)}
    if not all(each in formats and formats[each].is_float for each in differing):
        return "integers that the source leaves open"
    if reference.execution.machine.unreliable or source.order_matters:
        return "floats that the source leaves open"
    for storage in differing:
        format = formats[storage]
        one, other = (format.decode(typed(side[storage], format.raw)) for side in (ours, gpu))
        if (np.isnan(one) != np.isnan(other)).any():
            return "NaNs that the source leaves open"
    return FLOATS


def main(folder: str, jobs: str = "1") -> None:
    with ProcessPoolExecutor(int(jobs)) as pool:
        found = list(pool.map(outcome, sorted(Path(folder).glob("*.npz")), chunksize=8))
    for kind, what in sorted(found):
        if kind not in (EXACT, FLOATS):
            print(f"{kind}: {what}")
    counts = Counter(kind for kind, _ in found).most_common()
    print(f"{len(found)} launches:", ", ".join(f"{count} {kind}" for kind, count in counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
