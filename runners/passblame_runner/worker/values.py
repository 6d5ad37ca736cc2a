"""Digests of parameters' values, which are equal in any process and checkout."""

import dataclasses
import enum
import functools
import hashlib
import inspect
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

MAX_PARTS = 2000  # of one value
MAX_DEPTH = 8
MAX_CHARACTERS = 20_000  # of one text
MAX_ELEMENTS = 1024  # read from one array
_ADDRESS = re.compile(r" at 0x[\da-fA-F]+| id='\d+'")
_FOLDERS = re.compile(r"(?<![\w./])/(?:[^/\s'\"]+/)+")
_TEST_MODULE = re.compile(r"(?:^|\.)(?:test_\w*|\w*_test|conftest)$")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def portable(text: str, top: str) -> str:
    """Less addresses, and the folders that differ between checkouts and machines."""
    return _FOLDERS.sub("", _ADDRESS.sub("", text).replace(top, "."))


class Digests:
    def __init__(self, top: str) -> None:
        self._top, self._room = top, 0
        # Many cases share a value. It is held so that no other gets its `id`.
        self._known: dict[int, tuple[object, str]] = {}

    def of(self, item: object) -> tuple[str, ...]:
        """pytest keeps a case's parameters in the order of its id."""
        params = getattr(getattr(item, "callspec", None), "params", {})
        return tuple(map(self.of_value, params.values()))

    def of_value(self, value: object) -> str:
        if id(value) not in self._known:
            self._room = MAX_PARTS
            self._known[id(value)] = value, digest(self._text(value, 0))
        return self._known[id(value)][1]

    def _text(self, value: object, depth: int) -> str:
        self._room -= 1
        kind = type(value).__name__
        if depth > MAX_DEPTH or self._room < 0:
            return kind
        try:
            return f"{kind}({self._content(value, depth + 1)})"
        except Exception:  # any of its methods may raise
            return kind

    def _parts(self, values: Iterable[object], depth: int) -> list[str]:
        return [self._text(each, depth) for each in itertools.islice(values, max(0, self._room))]

    def _content(self, value: Any, depth: int) -> object:
        if isinstance(value, enum.Enum):
            return value.name or value.value
        if value is None or isinstance(value, int | float | complex):
            return value
        if isinstance(value, str):
            return repr(portable(value[:MAX_CHARACTERS], self._top))
        if isinstance(value, bytes | bytearray):
            return len(value), value[:MAX_CHARACTERS].hex()
        if isinstance(value, list | tuple):
            return len(value), self._parts(value, depth)
        if isinstance(value, set | frozenset | Mapping):
            members = value.items() if isinstance(value, Mapping) else value
            parts = sorted(self._parts(members, depth))
            # Which members of a set were reached hangs on its order.
            return len(value), parts if self._room > 0 or members is not value else []
        if isinstance(value, functools.partial):
            return self._parts((value.func, value.args, value.keywords), depth)
        if callable(value) and isinstance(getattr(value, "__name__", None), str):
            return _name(value), self._parts(_held_by(value), depth)
        if all(hasattr(value, name) for name in ("dtype", "shape", "tolist")):
            return str(value.dtype), tuple(value.shape), _sample(value)
        if dataclasses.is_dataclass(value):
            fields = (each for each in dataclasses.fields(value) if each.compare)
            return self._parts((getattr(value, each.name) for each in fields), depth)
        for method, show in (("__repr__", repr), ("__str__", str)):
            if getattr(type(value), method) is not getattr(object, method):
                return self._content(show(value), depth)
        slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        return self._content(slots | getattr(value, "__dict__", {}), depth)


def _name(value: Any) -> str:
    module = str(getattr(value, "__module__", ""))
    name = getattr(value, "__qualname__", value.__name__)
    # A test's file may be renamed or moved.
    return str(name) if _TEST_MODULE.search(module) else f"{module}.{name}"


def _held_by(function: Any) -> list[object]:
    """Lambdas share a name, as do the functions that one factory makes."""
    if not inspect.isfunction(function) or "<" not in function.__qualname__:
        return []
    code = function.__code__
    held = [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]
    if code.co_name == "<lambda>":
        held += [code.co_code, code.co_names, [x for x in code.co_consts if not inspect.iscode(x)]]
    return held


def _sample(array: Any) -> str:
    """Evenly spread elements, taken through a view."""
    try:
        each = max(1, int(MAX_ELEMENTS ** (1 / max(1, sum(size > 1 for size in array.shape)))))
        steps = tuple(slice(None, None, max(1, -(-size // each))) for size in array.shape)
        return _ADDRESS.sub("", repr((array[steps] if steps else array).tolist()))
    except Exception:  # it may be sparse, or have no data
        return ""
