"""A pytest plugin that keeps each launch's source module, PTX, inputs and the GPU's results.

With this folder on `PYTHONPATH`, give `-p recorder` to a run with `--device cuda`. Each launch
becomes one `.npz` in the folder that `RECORDING` names, and `load` reads it with no GPU and no
compiler. The run itself judges nothing, since that would only hold the GPU.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from passblame_runner import calls
from passblame_runner.blame.by_execution.reducer import tidied
from passblame_runner.semantics import Call
from passblame_runner.semantics.ptx.launch import Binary

MAX_BYTES = 1_500_000  # of a launch that is kept
# Without line information, a recording names no path of the machine that made it.
DEBUGGING = re.compile(r"\.section\s+\.debug[\s\S]*|\s*//.*|\s*\.(loc|file)\s.*")
KEPT = ("shared", "num_ctas", "cluster_dims", "global_scratch_size", "tensordesc_meta")


@dataclass
class Recorded:
    test: str
    module: str
    binary: Binary | None
    call: Call
    left: dict  # by the GPU, in each storage


def load(file):
    with np.load(file) as arrays:
        about = json.loads(arrays["about"].tobytes())
        call = calls.from_json(about["call"], lambda at: arrays[f"before{at}"])
        storages = calls.storages(call)
        left = {s: arrays.get(f"after{at}", s.data) for at, s in enumerate(storages)}
    binary = Binary(about["ptx"], about["metadata"]) if "ptx" in about else None
    return Recorded(about["test"], about["module"], binary, call, left)


def save(folder, test, module, binary, call, before, after):
    """`call` is as JSON, and the last two have the bytes of each storage."""
    arrays = {f"before{at}": data for at, data in enumerate(before)}
    arrays |= {f"after{at}": new for at, new in enumerate(after) if (new != before[at]).any()}
    about = {"test": test, "module": tidied(module), "ptx": DEBUGGING.sub("", binary.text)}
    about |= {"metadata": {name: binary.metadata.get(name) for name in KEPT}, "call": call}
    text = json.dumps(about).encode()
    file = Path(folder, hashlib.sha256(text).hexdigest()[:16])
    np.savez_compressed(file, about=np.frombuffer(text, np.uint8), **arrays)


def pytest_collection_finish():
    import torch

    from passblame_runner.capture.triton.cuda import Cuda

    def recording(device, kernel, compiled, call, run, thorough):
        storages = calls.storages(call)
        if sum(len(each.data) for each in storages) > MAX_BYTES:
            return device.skip("too large to record", run)

        def contents():
            torch.cuda.synchronize()
            for storage in (each for each in storages if len(each.data)):
                device.gpu.download(storage.address, storage.data)
            return [storage.data.copy() for storage in storages]

        before, judgement = contents(), device.skip("recorded", run)
        if not judgement.lost:
            test = os.environ["PYTEST_CURRENT_TEST"].split("::")[-1].removesuffix(" (call)")
            built = compiled.kernel.generic_source, compiled.kernel.binary
            described = calls.to_json(call, storages)
            save(os.environ["RECORDING"], test, *built, described, before, contents())
        return judgement

    Cuda.judge = recording
