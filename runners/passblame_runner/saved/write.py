"""Saves launches for the pairing step. Workers of one side share a folder.

launches/HASH.json    one launch: its kernel's key, its grid and its arguments
kernels/KEY/          one compile: `kernel.STAGE`, `kernel.json`, `pipeline.json`, `modules.gz`
storages/HASH         the bytes of one allocation, before the launch
"""

import contextlib
import gzip
import hashlib
import json
import os
import shutil
import tempfile
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passblame_runner import calls
from passblame_runner.artifacts import NO_ARGUMENTS, NO_MODULES
from passblame_runner.compilers.stepped import Plan
from passblame_runner.semantics.model import Call, Storage

if TYPE_CHECKING:
    from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel

GIB = 1 << 30
# For one side. Past a limit a launch is still saved, without what the limit is on.
MAX_LAUNCH_BYTES = 2 * GIB
MAX_STORAGES_BYTES = 8 * GIB
MAX_MODULES_BYTES = 64 << 20  # of one kernel, before they are compressed
MAX_KERNELS_WITH_MODULES = 500
KEEP_FREE_BYTES = GIB
OUTPUTS = ("source", "llir", "ptx", "cubin", "json")
PIPELINE, MODULES = "pipeline.json", "modules.gz"


def launch_file(folder: Path, test: str, kernel: str, ordinal: int) -> Path:
    name = hashlib.sha256(json.dumps([test, kernel, ordinal]).encode()).hexdigest()
    return folder / "launches" / f"{name[:32]}.json"


class Saver:
    def __init__(self, folder: Path | str) -> None:
        self._folder = Path(folder)
        for part in ("launches", "kernels", "storages"):
            (self._folder / part).mkdir(parents=True, exist_ok=True)
        self.wants_arguments = not (self._folder / NO_ARGUMENTS).exists()

    def save(
        self,
        test: str,
        kernel: str,
        ordinal: int,
        compiled: "CompiledKernel",
        outputs: Path,
        call: Call | None,
    ) -> None:
        """Call it before the launch runs. `outputs` is the compile's folder in the cache."""
        try:
            self._save_kernel(compiled, outputs)
            entry = {"kernel": outputs.name, **self._save_call(call)}
            _write(launch_file(self._folder, test, kernel, ordinal), json.dumps(entry).encode())
        except Exception:  # our own fault must never read as the test's
            traceback.print_exc()

    def _save_kernel(self, compiled: "CompiledKernel", outputs: Path) -> None:
        kernels = self._folder / "kernels"
        if (kernels / outputs.name).exists():
            return
        partial = Path(tempfile.mkdtemp(dir=self._folder, prefix="partial-"))
        try:
            for name in OUTPUTS:
                shutil.copyfile(outputs / f"kernel.{name}", partial / f"kernel.{name}")
            steps = [step.to_row() for step in compiled.compilation.steps]
            described = {**compiled.pipeline.describe(), "steps": steps}
            (partial / PIPELINE).write_text(json.dumps(described), "utf-8")
            room = len(os.listdir(kernels)) < MAX_KERNELS_WITH_MODULES
            if room and not (self._folder / NO_MODULES).exists():
                modules = _modules(compiled)
                if 0 < len(modules) <= MAX_MODULES_BYTES:
                    (partial / MODULES).write_bytes(gzip.compress(modules, 1))
            with contextlib.suppress(OSError):  # another worker saved it first
                partial.rename(kernels / outputs.name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def _save_call(self, call: Call | None) -> dict[str, Any]:
        if call is None or not self.wants_arguments:
            return {"lacking": "its arguments could not be read"}
        storages = calls.storages(call)
        if sum(storage.data.size for storage in storages) > MAX_LAUNCH_BYTES:
            return {"lacking": f"its tensors are larger than {MAX_LAUNCH_BYTES // GIB} GiB"}
        names = [self._save_storage(storage) for storage in storages]
        if None in names:
            return {"lacking": f"a side may save {MAX_STORAGES_BYTES // GIB} GiB of tensors"}
        return {"call": calls.to_json(call, storages), "storages": names}

    def _save_storage(self, storage: Storage) -> str | None:
        folder = self._folder / "storages"
        name = hashlib.sha256(storage.data.data).hexdigest()[:32]
        if not (folder / name).exists():
            # A file as long as the bytes saved so far, which takes no space and all workers share.
            with (self._folder / "used").open("ab") as used:
                size = used.tell() + storage.data.size
                free = shutil.disk_usage(folder).free - storage.data.size
                if size > MAX_STORAGES_BYTES or free < KEEP_FREE_BYTES:
                    return None
                used.truncate(size)
            _write(folder / name, storage.data.data)
        return name


def _modules(compiled: "CompiledKernel") -> bytes:
    """The output of each MLIR pass, or null if it left the module as it was."""
    steps = compiled.compilation.steps
    if not steps:
        return b""
    again = compiled.pipeline.compile(Plan(keep_modules=True, stop_after=steps[-1].run))
    return b"" if again.death else json.dumps([step.module for step in again.steps]).encode()


def _write(path: Path, content: bytes | memoryview) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)
