"""A pytest plugin that keeps each launch's source module, inputs and the GPU's results.

Give `-p tests.device.recorder` to a run with `--device cuda`, and name a folder in `RECORDING`.
Each launch becomes one `.npz` there, which `load` reads with no GPU and no compiler.
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np

from passblame_runner import calls
from passblame_runner.blame.by_execution.reducer import tidied


def load(file):
    """The test's id, the module, the call, and what the GPU left in each storage."""
    with np.load(file) as arrays:
        about = json.loads(arrays["about"].tobytes())
        call = calls.from_json(about["call"], lambda at: arrays[f"before{at}"])
        storages = calls.storages(call)
        left = {s: arrays.get(f"after{at}", s.data) for at, s in enumerate(storages)}
    return about["test"], about["module"], call, left


def pytest_collection_finish():
    from passblame_runner.capture.triton.cuda import Cuda
    from passblame_runner.checking.explanation import Launched

    judge = Cuda.judge

    def recording(device, kernel, compiled, call, run, thorough):
        gpu, storages = device.gpu, calls.storages(call)
        for storage in storages:
            gpu.download(storage.address, storage.data)
        arrays = {f"before{at}": storage.data.copy() for at, storage in enumerate(storages)}
        judgement = judge(device, kernel, compiled, call, run, thorough).settled()
        if not judgement.reason and not judgement.lost:
            for at, storage in enumerate(storages):
                gpu.download(storage.address, storage.data)
                if not np.array_equal(storage.data, arrays[f"before{at}"]):
                    arrays[f"after{at}"] = storage.data
            pipeline = compiled.kernel.pipeline
            about = {
                "test": os.environ["PYTEST_CURRENT_TEST"].split("::")[-1].removesuffix(" (call)"),
                "module": tidied(pipeline.generic(pipeline.source)),
                "call": calls.to_json(call, storages),
            }
            text = json.dumps(about).encode()
            file = Path(os.environ["RECORDING"], hashlib.sha256(text).hexdigest()[:16])
            np.savez_compressed(file, about=np.frombuffer(text, np.uint8), **arrays)
        return judgement

    Cuda.judge = recording
    # A recording wants the values, and a search for a culprit would only hold the GPU.
    Launched._explain = lambda launched, opened, reference, seen: seen
