"""Checks parsed JSON against the dataclasses of `records.py`, and builds them.

The checks are derived from the annotations, so a new field needs no change here.
"""

import dataclasses
import types
import typing
from collections.abc import Callable
from enum import Enum
from typing import Any

from passblame.results.limits import MAX_NESTING

Check = Callable[[Any], Any]

_JSON_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class FieldError(Exception):
    def __init__(self, complaint: str, *path: str) -> None:
        self.complaint = complaint
        self.path = list(path)

    def __str__(self) -> str:
        return f"`{'.'.join(self.path)}` {self.complaint}" if self.path else self.complaint


def check_nesting(value: Any) -> None:
    """For what we ignore. The depth of what we know is bounded by its dataclass."""
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for item in level
            if isinstance(item, list | dict)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return
    raise FieldError(f"a value is nested more than {MAX_NESTING} deep")


def _wrong_type(expected: type, value: Any) -> FieldError:
    return FieldError(f"must be {_JSON_NAMES[expected]}, not {_JSON_NAMES[type(value)]}")


def _integer(value: Any) -> int:
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not int:
        raise _wrong_type(int, value)
    if not 0 <= value < 1 << 64 and not -(1 << 63) <= value < 0:
        raise FieldError("does not fit in 64 bits")
    return value


def _number(value: Any) -> float:
    if type(value) is float:
        return value
    if type(value) is not int:
        raise _wrong_type(float, value)
    return float(_integer(value))


def _boolean(value: Any) -> bool:
    if type(value) is not bool:
        raise _wrong_type(bool, value)
    return value


def _word(kind: type[Enum]) -> Check:
    members = {member.value: member for member in kind}

    def check(value: Any) -> Enum:
        if type(value) is not str:
            raise _wrong_type(str, value)
        member = members.get(value) or members.get(value.strip().lower())
        if member is None:
            raise FieldError(f"is {value[:40]!r}; valid values: {', '.join(members)}")
        return member

    return check


class Decoder:
    """Serves one file. Equal strings are shared, as ids and shapes recur in most records."""

    def __init__(self) -> None:
        strings: dict[str, str] = {}
        share = strings.setdefault

        def text(value: Any) -> str:
            if type(value) is not str:
                raise _wrong_type(str, value)
            return share(value, value)

        self._scalars: dict[Any, Check] = {str: text, int: _integer, float: _number, bool: _boolean}

    def check_for(self, kind: Any) -> Check:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if kind in self._scalars:
            return self._scalars[kind]
        if origin in (types.UnionType, typing.Union):
            (inner,) = (self.check_for(each) for each in arguments if each is not type(None))
            return lambda value: None if value is None else inner(value)
        if origin is tuple:
            return self._sequence(self.check_for(arguments[0]))
        if origin is dict:
            return self._mapping(self.check_for(arguments[1]))
        return _word(kind) if issubclass(kind, Enum) else self._record(kind)

    @staticmethod
    def _sequence(item: Check) -> Check:
        def check(value: Any) -> tuple[Any, ...]:
            if type(value) is not list:
                raise _wrong_type(list, value)
            return tuple(map(item, value))

        return check

    @staticmethod
    def _mapping(item: Check) -> Check:
        def check(value: Any) -> dict[str, Any]:
            if type(value) is not dict:
                raise _wrong_type(dict, value)
            return {key: item(each) for key, each in value.items()}

        return check

    def _record(self, kind: Any) -> Check:
        hints = typing.get_type_hints(kind)
        fields = dataclasses.fields(kind)
        absent = dataclasses.MISSING
        # Each field's check, and the JSON value that needs none because it is the class's default.
        plan = {
            f.name: (f.name, self.check_for(hints[f.name]), [] if f.default == () else f.default)
            for f in fields
        }
        factories = {f.name: f.default_factory for f in fields if f.default_factory is not absent}
        required = {f.name for f in fields if f.default is absent}
        nullable = {name for name in required if type(None) in typing.get_args(hints[name])}
        new = object.__new__

        def check(value: Any) -> Any:
            if type(value) is not dict:
                raise _wrong_type(dict, value)
            # A frozen dataclass's __init__ costs as much as parsing the line. Fields that are
            # left unset read the class's default, which also keeps the record small.
            record = new(kind)
            found = record.__dict__
            for key, item in value.items():
                step = plan.get(key)
                if step is None:
                    check_nesting(item)
                    continue
                name, convert, default = step
                if item == default or (item is None and name not in required):
                    continue
                try:
                    found[name] = convert(item)
                except FieldError as error:
                    error.path.insert(0, name)
                    raise
            if not found.keys() >= required:
                for name in sorted(required - found.keys()):
                    if name not in factories and name not in nullable:
                        raise FieldError("is missing", name)
                    found[name] = factories[name]() if name in factories else None
            return record

        return check
