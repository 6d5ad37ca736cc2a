"""A launch that needs no compiler to run again, and its folder on disk."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from passblame_runner import calls
from passblame_runner.semantics.model import Call


@dataclass(frozen=True)
class Runnable:
    cubin: bytes
    metadata: dict[str, Any]  # the compiler's: name, warps, shared memory, scratch, descriptors
    call: Call


def save_call(folder: Path, call: Call) -> None:
    storages = calls.storages(call)
    (folder / "call.json").write_text(json.dumps(calls.to_json(call, storages)))
    for at, storage in enumerate(storages):
        storage.data.tofile(folder / f"input-{at}.bin")


def save_binary(folder: Path, name: str, cubin: bytes, metadata: dict[str, Any]) -> None:
    (folder / f"{name}.cubin").write_bytes(cubin)
    (folder / f"{name}.json").write_text(json.dumps(metadata))


def load(folder: Path, name: str) -> Runnable:
    saved = json.loads((folder / "call.json").read_text())
    call = calls.from_json(saved, lambda at: np.fromfile(folder / f"input-{at}.bin", np.uint8))
    metadata = json.loads((folder / f"{name}.json").read_text())
    return Runnable((folder / f"{name}.cubin").read_bytes(), metadata, call)
