"""What each pass of an ordinary compile did to the module, locations aside."""

import base64
import hashlib
import itertools
import json
import lzma
import re
from typing import Any

from passblame_runner.records import BACKENDS, Build, Resources, Stage

MAX_MODULES_CHARACTERS = 4 << 20  # of one compile, before they are packed
_LINE_INFO = re.compile(r"^\s*(?:\.loc|\.file|\$L__(?:tmp|func)|//).*\n|\s*//.*$", re.MULTILINE)


class Trail:
    def __init__(self, module: Any) -> None:
        self._modules: dict[str, str] = {}  # by their digests
        self._source = self._last = self._digest(module.str_nodebug(), keep=True)
        self._steps: list[tuple[str, str, str]] = []

    def add(self, stage: str, name: str, module: Any, lowered: bool) -> None:
        """A lowered module is too long to keep. The PTX shows what became of it."""
        digest = self._digest(module.str_nodebug(), not lowered) if module else self._last
        self._steps.append((stage, name, "" if digest == self._last else digest))
        self._last = digest

    def end(self, ptx: str) -> dict[str, Any]:
        code = _LINE_INFO.sub("", ptx.partition("\t.section\t.debug")[0])
        steps = [*self._steps, (BACKENDS, "llvm", self._digest(code, keep=True))]
        text, packed = json.dumps(self._modules), None
        if len(text) <= MAX_MODULES_CHARACTERS:
            packed = base64.b64encode(lzma.compress(text.encode(), preset=1)).decode()
        return {"source": self._source, "steps": steps, "modules": packed}

    def _digest(self, text: str, keep: bool) -> str:
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
        if keep:
            self._modules[digest] = text
        return digest


def build_of(trail: dict[str, Any], resources: Resources, compiler: str | None) -> Build:
    steps, stages = (*trail["steps"], (BACKENDS, "ptxas", resources.binary[:8])), []
    for stage, group in itertools.groupby(steps, lambda step: step[0]):
        _, names, outputs = zip(*group, strict=True)
        stages.append(Stage(stage, "", names, outputs))
    asked = f"{resources.code} {resources.settings}" if resources.code else trail["source"]
    id = hashlib.sha256(asked.encode(errors="replace")).hexdigest()[:16]
    return Build(id, trail["source"], tuple(stages), compiler, trail["modules"])
