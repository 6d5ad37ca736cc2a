"""Runs plain pytest on every mutant on a GPU, and records which fail.

A mutant can poison its CUDA context, write over its neighbours or hang, so each has a process of
its own. They are forked from one that has done the imports and never touched CUDA.
"""

import atexit
import contextlib
import gc
import json
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from .selection import UNMUTATED, Mutant, draw, originals, write

PYTEST = ["-q", "--tb=no", "-p", "no:cacheprovider"]
# A context that takes longer than this to open says nothing about the mutant.
OPENING_SECONDS = 60
TIMED_OUT = "timed out"


class FirstError:
    """A pytest plugin that keeps the first line of the first error."""

    line = ""

    def pytest_exception_interact(self, call):
        self.line = self.line or call.excinfo.exconly().strip().splitlines()[0][:300]


def preload(folder: Path) -> dict[str, str]:
    """Does once what every child would do again, and returns the versions."""
    os.environ.update(
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        PYTEST_ADDOPTS="",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    os.environ.setdefault("TRITON_CACHE_DIR", str(folder / "triton"))
    # The tests use one stream, and a context with fewer queues has less to set up.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
    # Should an import ask whether there is a GPU, CUDA's own answer would spoil it for the forks.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    import pytest
    import torch
    import triton
    import triton.compiler.code_generator

    # This hashes all of Triton's library. Releases keep it in different places.
    for module in (triton.runtime.cache, triton.compiler.compiler):
        getattr(module, "triton_key", str)()
    torch.testing.assert_close(torch.ones(1), torch.ones(1))
    write([], folder / "empty")
    pytest.main([*PYTEST, "-q", str(folder / "empty")])
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    # A child's collector would walk over all of this, and so copy it.
    gc.freeze()
    atexit.register(gc.unfreeze)
    return {
        "python": platform.python_version(),
        "torch": torch.__version__,
        "triton": triton.__version__,
    }


def open_gpu() -> str:
    import torch

    torch.cuda.synchronize()
    return torch.cuda.get_device_name()


def run_test(path: Path, seconds: int) -> None:
    """In the child. Its note has no error until pytest ends, which is how a death shows."""
    import pytest

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.alarm(OPENING_SECONDS)
    note = {"gpu": open_gpu()}
    path.with_suffix(".json").write_text(json.dumps(note))
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    # With no handler, the alarm ends even a process that is waiting in the driver.
    signal.alarm(seconds)
    first = FirstError()
    code = pytest.main([*PYTEST, str(path)], plugins=[first])
    signal.alarm(0)
    note["error"] = (first.line or f"pytest's exit code was {code}") if code else ""
    path.with_suffix(".json").write_text(json.dumps(note))


def start(path: Path, seconds: int) -> int:
    if child := os.fork():
        return child
    try:
        run_test(path, seconds)
    except Exception:
        traceback.print_exc(limit=-1)
    finally:
        os._exit(0)


def read_note(path: Path, status: int) -> dict[str, str] | None:
    """None if the child never got the GPU, which is no verdict on its mutant."""
    if not path.with_suffix(".json").exists():
        return None
    code = os.waitstatus_to_exitcode(status)
    death = TIMED_OUT if code == -signal.SIGALRM else f"the process died with status {code}"
    return {"error": death} | json.loads(path.with_suffix(".json").read_text())


def run_all(mutants: list[Mutant], folder: Path, jobs: int, seconds: int):
    """Yields each mutant as it ends, with its note and the time that it took."""
    waiting, running = mutants[::-1], {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                mutant = waiting.pop()
                running[start(folder / mutant.file_name, seconds)] = mutant, time.monotonic()
            child, status = os.wait()
            if child in running:
                mutant, started = running.pop(child)
                note = read_note(folder / mutant.file_name, status)
                yield mutant, note, time.monotonic() - started
    finally:
        for child in running:
            os.kill(child, signal.SIGKILL)


def earlier_results(out: Path, mutants: list[Mutant]) -> dict[str, dict]:
    results = json.loads(out.read_text())["results"] if out.exists() else {}
    return {
        mutant.id: results[mutant.id]
        for mutant in mutants
        if results.get(mutant.id, {}).get("digest") == mutant.digest
    }


def save(oracle: dict, out: Path) -> None:
    draft = out.with_name(out.name + ".part")
    draft.write_text(json.dumps(oracle, indent=1, sort_keys=True) + "\n")
    draft.replace(out)


def record(out: Path, seed: int, count: int, jobs: int, seconds: int) -> int:
    """Saves after every mutant, and goes on from what `out` already holds."""
    began = time.monotonic()
    signal.signal(
        signal.SIGTERM, lambda *_: sys.exit("stopped; the same command goes on from here")
    )
    # The originals come first, and build the launchers that most of their mutants share.
    mutants = originals() + draw(seed, count)
    results = earlier_results(out, mutants)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        write(mutants, folder)
        oracle = {"seed": seed, "count": count, "results": results, **preload(folder)}
        waiting = [mutant for mutant in mutants if mutant.id not in results]
        with contextlib.closing(run_all(waiting, folder, jobs, seconds)) as ended:
            for mutant, note, took in ended:
                if note is None:
                    if not results:
                        raise SystemExit("could not open a GPU")
                    continue
                oracle["gpu"] = note["gpu"]
                results[mutant.id] = {
                    "family": mutant.family,
                    "digest": mutant.digest,
                    "outcome": "failed" if note["error"] else "passed",
                    "error": note["error"],
                    "seconds": round(took, 1),
                }
                save(oracle, out)
                # Either may be the benchmark's fault, or the machine's.
                if note["error"] == TIMED_OUT or (note["error"] and mutant.family == UNMUTATED):
                    print(f"{mutant.id} ({mutant.family}): {note['error']}", flush=True)

    tally = Counter((result["family"], result["outcome"]) for result in results.values())
    for family in dict.fromkeys(mutant.family for mutant in mutants):
        print(f"{family}: {tally[family, 'failed']} failed, {tally[family, 'passed']} passed")
    print(f"{len(results)} of {len(mutants)} recorded in {time.monotonic() - began:.0f} s")
    return int(len(results) < len(mutants) or tally[UNMUTATED, "failed"] > 0)
