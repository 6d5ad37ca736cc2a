"""What a side's runner left: its launch records, and the saved launches that belong to them."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from passblame_runner.cards import Card, Visible
from passblame_runner.matching import key_of
from passblame_runner.records import Launch, Outcome, Resources, Verdict
from passblame_runner.saved.read import SavedLaunch


@dataclass
class SavedSide:
    folder: Path
    launches: list[Launch] = field(default_factory=list)
    failed: set[str] = field(default_factory=set)
    device: str = "cpu"
    gpus: Visible = field(default_factory=Visible)  # the one that it ran on

    def saved(self, launch: Launch) -> SavedLaunch | None:
        """A repeat was saved as the launch that it repeats."""
        return SavedLaunch.find(self.folder, *key_of(launch)) or self._repeated.get(content(launch))

    def is_wrong(self, launch: Launch) -> bool:
        return launch.verdict is Verdict.FAULTY or launch.test in self.failed

    @cached_property
    def _repeated(self) -> dict[tuple[str | None, ...], SavedLaunch | None]:
        found: dict[tuple[str | None, ...], SavedLaunch | None] = {}
        for launch in self.launches:
            if launch.inputs and not found.get(content(launch)):
                found[content(launch)] = SavedLaunch.find(self.folder, *key_of(launch))
        return found


def content(launch: Launch) -> tuple[str | None, ...]:
    """Equal for launches that take the same time."""
    binary = launch.resources.binary if launch.resources else None
    return launch.kernel, binary, launch.inputs or repr(key_of(launch))


def read_sides(results: Path, folders: dict[str, Path]) -> dict[str, SavedSide]:
    """The job has checked that each line is a record, and that each section is its side's own."""
    sides = {name: SavedSide(folder) for name, folder in folders.items()}
    side = None
    with results.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            if record["type"] == "environment":
                if side := sides.get(record["side"]):
                    side.device = record["device"]
                    if gpu := record.get("gpu"):
                        side.gpus = Visible((Card(gpu, record["arch"]),), record.get("driver"))
            elif side and record["type"] == "launch":
                side.launches.append(_launch(record))
            elif side and record["type"] == "test" and record["outcome"] == Outcome.FAILED:
                side.failed.add(record["id"])
    return sides


def _launch(record: dict[str, Any]) -> Launch:
    return Launch(
        test=record["test"],
        kernel=record["kernel"],
        ordinal=record["ordinal"],
        verdict=Verdict(record["verdict"]),
        shapes=tuple(record["shapes"]),
        configs=tuple(record["configs"]),
        configs_left_out=tuple(record["configs_left_out"]),
        resources=record["resources"] and Resources(**record["resources"]),
        inputs=record["inputs"],
    )
