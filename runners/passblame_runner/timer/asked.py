"""A digest of what a test asks: the suite's code that ran, and the values that this reads.

Where two sides' digests are equal, all that differs in their calls is the project's doing.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from passblame_runner.worker.values import Digests, digest


@dataclass
class Asked:
    _ran: dict[int, tuple[CodeType, list[Mapping[str, Any]], list[Any]]] = field(
        default_factory=dict
    )

    def note(self, frame: FrameType) -> None:
        if id(code := frame.f_code) in self._ran:
            return
        given = frame.f_locals
        spaces: list[Mapping[str, Any]] = [frame.f_globals]
        if (owner := given.get("self")) is not None:
            spaces += map(vars, type(owner).__mro__)
        # Defaults, and the variables of a closure.
        plain = [each for each in given.values() if issubclass(type(each), int | float | tuple)]
        self._ran[id(code)] = code, spaces, plain

    def digest(self, top: str, of_the_suite: Callable[[Any], bool]) -> str:
        """`of_the_suite` tells of a module or a class."""
        values, parts = Digests(top), []
        for code, spaces, plain in self._ran.values():
            codes = list(_within(code))
            names = [name for each in codes for name in each.co_names]
            read = [space[name] for space in spaces for name in names if name in space]
            holders = [x for x in read if inspect.ismodule(x) or inspect.isclass(x)]
            inner = [vars(each) for each in holders if of_the_suite(each)]
            read += [space[name] for space in inner for name in names if name in space]
            constants = [[x for x in each.co_consts if not inspect.iscode(x)] for each in codes]
            found = [[each.co_code for each in codes], names, constants, plain, *read]
            parts.append(" ".join(map(values.of_value, found)))
        return digest(" ".join(sorted(parts)))


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _within(inner)
