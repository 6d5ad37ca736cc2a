"""The reproducer's archive. It comes from other people's machines: data only, within limits."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner import calls
from passblame_runner.blame.by_execution.experiment import Experiment
from passblame_runner.compilers.stepped import PassRun
from passblame_runner.records import Kind
from passblame_runner.semantics.model import Storage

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
        "call": calls.to_json(call, storages) if call else None,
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

            def read(at: int) -> NDArray[np.uint8]:
                return np.frombuffer(bytearray(archive.read(f"inputs/{at}.bin")), np.uint8)

            experiment = Experiment(
                Kind(manifest["kind"]),
                archive.read(MODULE).decode(),
                PassRun(*manifest["start"]),
                PassRun(*manifest["stop"]),
                calls.from_json(manifest["call"], read) if manifest["call"] else None,
            )
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BundleError(f"{path} cannot be read as a bundle: {error}") from error
    except (LookupError, TypeError, ValueError) as error:
        raise BundleError(f"{path} is not a bundle that this passblame reads: {error}") from error
    return experiment, manifest
