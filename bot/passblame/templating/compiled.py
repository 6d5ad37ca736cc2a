"""Keeps our own templates compiled between runs: compiling takes ten times as long as rendering."""

import contextlib
import hashlib
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from passblame.environments import cache_folder


class CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """A cache that cannot be read or written only costs the time that it would have saved."""

    def __init__(self, flavour: str) -> None:
        # Jinja runs filters on constants as it compiles, so their code is part of the key.
        digest = hashlib.sha256(f"{flavour} {jinja2.__version__}".encode())
        for name in ("engine.py", "escape.py", "filters.py", "html.py"):
            digest.update(Path(__file__).with_name(name).read_bytes())
        super().__init__(str(cache_folder() / "templates"), f"{digest.hexdigest()[:16]}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:  # a damaged file can fail in any way
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)
