"""What the executor needs to know of a type. Layouts say where values live, not what they are."""

import json
import math
import re
from dataclasses import dataclass
from functools import lru_cache

from passblame_runner.semantics.formats import FORMATS, Format
from passblame_runner.semantics.model import NotJudged

MAX_ELEMENTS = 1 << 24  # Triton's own limit is 2**20
MAX_RANK = 30

_SHAPED = re.compile(r"(tensor|!ttg\.memdesc|!tt\.tensordesc)<(?:tensor<)?((?:\d{1,9}x)*)")
_ELEMENT = re.compile(r"(!tt\.ptr<)?(?:[su](?=i\d))?(\w*)")
_ENCODING = re.compile(r", (#[\w.]+(?:<[^<>]*>)?)")
_PARAMETER = re.compile(r"\b(\w+) = (\[[-\d, \[\]]*\]|\w*)")


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    element: Format  # for a pointer, what it points to
    pointer: bool = False
    handle: bool = False  # a descriptor, block pointer, token or view of shared memory

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@lru_cache(maxsize=4096)
def read_type(text: str) -> Type:
    if text.startswith("!tt.ptr<tensor<"):
        block = _read_plain(text.removeprefix("!tt.ptr<"))
        return Type(block.shape, block.element, handle=True)
    if text.startswith("!") and not _SHAPED.match(text) and not text.startswith("!tt.ptr<"):
        return Type((), FORMATS["i8"], handle=True)
    return _read_plain(text)


def _read_plain(text: str) -> Type:
    shaped = _SHAPED.match(text)
    shape = tuple(int(n) for n in shaped[2].split("x")[:-1]) if shaped else ()
    if len(shape) > MAX_RANK or not 0 < math.prod(shape) <= MAX_ELEMENTS:
        raise NotJudged(f"the type {text[:60]} is empty or too large")
    element = _ELEMENT.match(text, shaped.end() if shaped else 0)
    name = element[2] if element else ""
    if name not in FORMATS:
        raise NotJudged(f"the type {text[:60]} is not supported", (name or text[:60],))
    pointer = bool(element and element[1])
    return Type(shape, FORMATS[name], pointer, handle=bool(shaped and shaped[1] != "tensor"))


def in_tensor_memory(text: str) -> bool:
    return "#ttng.tensor_memory" in text


def read_encoding(text: str, aliases: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The name of a memdesc's layout, and its parameters as they are written."""
    found = _ENCODING.search(text)
    name, _, rest = (aliases.get(found[1], found[1]) if found else "").partition("<")
    return name.removeprefix("#"), dict(_PARAMETER.findall(rest))


def cluster_bases(text: str, aliases: dict[str, str]) -> list[list[int]]:
    """For each bit of a CTA's number, the part of a memdesc that it steps to. Zeros: the same."""
    _, layout = read_encoding(text, aliases)
    if "CTASplitNum" not in layout:
        return list(json.loads(layout.get("CGALayout", "[]")))
    ctas, parts, order = (json.loads(layout[k]) for k in ("CTAsPerCGA", "CTASplitNum", "CTAOrder"))
    return [
        [1 << bit if other == axis and 1 << bit < parts[axis] else 0 for other in range(len(ctas))]
        for axis in order
        for bit in range(ctas[axis].bit_length() - 1)
    ]
