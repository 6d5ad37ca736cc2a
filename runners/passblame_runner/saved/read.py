"""Reads the launches that a side saved."""

import gzip
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from passblame_runner import calls
from passblame_runner.compilers.stepped import Step
from passblame_runner.saved.write import MODULES, PIPELINE, launch_file
from passblame_runner.semantics.model import Call


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    metadata: dict[str, Any]


@dataclass(frozen=True)
class SavedKernel:
    folder: Path

    def text(self, stage: str) -> str:
        return (self.folder / f"kernel.{stage}").read_text(encoding="utf-8")

    @cached_property
    def binary(self) -> Binary:
        return Binary((self.folder / "kernel.cubin").read_bytes(), json.loads(self.text("json")))

    @cached_property
    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = json.loads((self.folder / PIPELINE).read_bytes())
        return described

    @property
    def has_modules(self) -> bool:
        return (self.folder / MODULES).exists()

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """Its MLIR passes, with their outputs if those were saved."""
        rows = self.description["steps"]
        modules = [None] * len(rows)
        if self.has_modules:
            modules = json.loads(gzip.decompress((self.folder / MODULES).read_bytes()))
        return tuple(Step.from_row(*each) for each in zip(rows, modules, strict=True))


@dataclass(frozen=True)
class SavedLaunch:
    folder: Path
    entry: dict[str, Any]

    @classmethod
    def find(cls, folder: Path, test: str, kernel: str, ordinal: int) -> "SavedLaunch | None":
        try:
            return cls(folder, json.loads(launch_file(folder, test, kernel, ordinal).read_bytes()))
        except (OSError, ValueError):
            return None

    def kernel(self) -> SavedKernel:
        return SavedKernel(self.folder / "kernels" / self.entry["kernel"])

    @property
    def lacking(self) -> str | None:
        """Why it cannot be launched again."""
        return self.entry.get("lacking")

    def call(self) -> Call:
        files = [self.folder / "storages" / name for name in self.entry["storages"]]
        return calls.from_json(self.entry["call"], lambda at: np.fromfile(files[at], np.uint8))
