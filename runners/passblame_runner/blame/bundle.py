"""The reproducer's archive. It comes from other people's machines: data only, within limits."""

import dataclasses
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from passblame_runner.blame.experiment import Experiment
from passblame_runner.compilers.interface import PassRun
from passblame_runner.records import Kind
from passblame_runner.semantics.model import Argument, Call, Descriptor, Storage, Tensor

BUNDLE_VERSION = 1
MAX_UNPACKED_BYTES = 1 << 30
MANIFEST, MODULE, READABLE, REPORT = "manifest.json", "generic.mlir", "input.mlir", "report.md"


class BundleError(ValueError):
    pass


def pack(
    experiment: Experiment,
    storages: list[Storage],
    pipeline: dict[str, Any],
    readable: str,
    report: str,
) -> bytes:
    call = experiment.call
    manifest = {
        "version": BUNDLE_VERSION,
        **pipeline,
        "kind": experiment.kind,
        "start": experiment.start,
        "stop": experiment.stop,
        "grid": call.grid if call else None,
        "arguments": [_to_json(a, storages) for a in call.arguments] if call else None,
        "storages": [{"address": s.address, "fresh": s.fresh} for s in storages],
    }
    files: dict[str, Any] = {
        MANIFEST: json.dumps(manifest, indent=1),
        MODULE: experiment.module,
        READABLE: readable,
        REPORT: report,
        **{f"inputs/{at}.bin": storage.data.data for at, storage in enumerate(storages)},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            # A bare ZipInfo has a fixed date, so equal bundles are equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def unpack(path: Path) -> tuple[Experiment, dict[str, Any]]:
    """The experiment, and the description of its pipeline."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BundleError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["version"] != BUNDLE_VERSION:
                raise BundleError(f"it has format version {manifest['version']}: upgrade passblame")
            experiment = Experiment(
                Kind(manifest["kind"]),
                archive.read(MODULE).decode(),
                PassRun(*manifest["start"]),
                PassRun(*manifest["stop"]),
                _call(manifest, archive) if manifest["grid"] else None,
            )
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BundleError(f"{path} cannot be read as a bundle: {error}") from error
    except (LookupError, TypeError, ValueError) as error:
        raise BundleError(f"{path} is not a bundle that this passblame reads: {error}") from error
    return experiment, manifest


def _call(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Call:
    storages = [
        Storage(
            int(entry["address"]),
            np.frombuffer(bytearray(archive.read(f"inputs/{at}.bin")), np.uint8),
            bool(entry["fresh"]),
        )
        for at, entry in enumerate(manifest["storages"])
    ]
    x, y, z = map(int, manifest["grid"])
    arguments = tuple(_from_json(entry, storages) for entry in manifest["arguments"])
    return Call((x, y, z), arguments, lambda address: holder(storages, address))


def holder(storages: list[Storage], address: int) -> Storage | None:
    return next((s for s in storages if s.address <= address < s.address + s.data.size), None)


def _to_json(value: Any, storages: list[Storage]) -> Any:
    if isinstance(value, Storage):
        return storages.index(value)
    if isinstance(value, Tensor | Descriptor):
        fields = dataclasses.fields(value)
        return {f.name: _to_json(getattr(value, f.name), storages) for f in fields}
    return value


def _from_json(entry: Any, storages: list[Storage]) -> Argument:
    if isinstance(entry, int | float):
        return entry
    entry = {**entry, "shape": tuple(entry["shape"]), "strides": tuple(entry["strides"])}
    if "base" in entry:
        return Descriptor(**{**entry, "base": _from_json(entry["base"], storages)})
    return Tensor(**{**entry, "storage": storages[entry["storage"]]})
