"""Checks parsed JSON against frozen dataclasses, and builds them.

The checks are derived from the annotations, so a new field needs no change here.
"""

import dataclasses
import math
import types
import typing
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any

Check = Callable[[Any], Any]

OBJECT_COST = 8  # an object in a list counts as this many items

_JSON_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class FieldError(ValueError):
    def __init__(self, complaint: str, *path: str) -> None:
        self.complaint = complaint
        self.path = list(path)

    def __str__(self) -> str:
        return f"`{'.'.join(self.path)}` {self.complaint}" if self.path else self.complaint


def _wrong_type(expected: type, value: Any) -> FieldError:
    return FieldError(f"must be {_JSON_NAMES[expected]}, not {_JSON_NAMES[type(value)]}")


def text(value: Any) -> str:
    if type(value) is not str:
        raise _wrong_type(str, value)
    return value


def _integer(value: Any) -> int:
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not int:
        raise _wrong_type(int, value)
    if not -(1 << 63) <= value < 1 << 64:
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
    """Serves one file. Test ids, shapes and locations recur, so equal values are built once."""

    def __init__(
        self,
        *,
        strict: bool = False,  # refuses unknown fields, and takes null and absence to differ
        checks: Mapping[Any, Check] | None = None,  # for types that have rules of their own
        recurring: Collection[type] = (),  # flat dataclasses that are worth building once
        max_items: float = math.inf,  # in all lists together
        max_nesting: int = 32,
    ) -> None:
        self._checks = {str: text, int: _integer, float: _number, bool: _boolean, **(checks or {})}
        self._strict, self._recurring = strict, recurring
        self._max_items, self._max_nesting = max_items, max_nesting
        self._items = 0
        self._strings: dict[str, str] = {}

    def check_for(self, kind: Any) -> Check:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if kind in self._checks:
            return self._checks[kind]
        if kind is Any:
            return self._anything
        if origin in (types.UnionType, typing.Union):
            # Only fields are optional, and their record deals with null.
            (inner,) = (each for each in arguments if each is not type(None))
            return self.check_for(inner)
        if origin is tuple:
            return self._sequence(arguments[0])
        if origin is dict:
            return self._mapping(self.check_for(arguments[1]))
        if issubclass(kind, Enum):
            return _word(kind)
        record = self._record(kind)
        return _shared(record) if kind in self._recurring else record

    def check_nesting(self, value: Any) -> None:
        """For what we ignore. The depth of what we know is bounded by its dataclass."""
        level = [value]
        for _ in range(self._max_nesting):
            level = [
                child
                for item in level
                if isinstance(item, list | dict)
                for child in (item.values() if isinstance(item, dict) else item)
            ]
            if not level:
                return
        raise FieldError(f"a value is nested more than {self._max_nesting} deep")

    def _anything(self, value: Any) -> Any:
        """Whoever uses it checks it. Its size is counted by what its text would take as items."""
        self.check_nesting(value)
        self._count(len(repr(value)) // 4)
        return value

    def _count(self, items: int) -> None:
        """Small items take many times their text's size in memory."""
        self._items += items
        if self._items > self._max_items:
            raise FieldError(f"brings the lists to more than {self._max_items:,} items")

    def _sequence(self, kind: Any) -> Check:
        item = self.check_for(kind)
        known: dict[tuple[Any, ...], tuple[Any, ...]] = {}

        def check(value: Any) -> tuple[Any, ...]:
            if type(value) is not list:
                raise _wrong_type(list, value)
            key = tuple(value)
            try:
                found = known.get(key)
            except TypeError:  # it holds objects
                self._count(OBJECT_COST * len(key))
                return tuple(map(item, key))
            if found is None:
                self._count(len(key))
                found = tuple(map(item, key))
                known[found] = found
            return found

        return check

    def _mapping(self, item: Check) -> Check:
        def check(value: Any) -> dict[str, Any]:
            if type(value) is not dict:
                raise _wrong_type(dict, value)
            self._count(OBJECT_COST * len(value))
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
        if self._strict:  # 1 equals true, so a value that equals the default is checked too
            plan = {name: (name, convert, absent) for name, convert, _ in plan.values()}
        factories = {f.name: f.default_factory for f in fields if f.default_factory is not absent}
        unset = {f.name for f in fields if f.default is absent}
        nullable = {name for name in plan if type(None) in typing.get_args(hints[name])}
        share, new, assign = self._strings.setdefault, object.__new__, object.__setattr__

        def check(value: Any) -> Any:
            if type(value) is not dict:
                raise _wrong_type(dict, value)
            found: dict[str, Any] = {}
            for key, item in value.items():
                if item is None:
                    continue
                try:
                    name, convert, default = plan[key]
                except KeyError:
                    self.check_nesting(item)
                    continue
                if convert is text and type(item) is str:
                    found[name] = share(item, item)
                elif item != default:
                    try:
                        found[name] = convert(item)
                    except FieldError as error:
                        error.path.insert(0, name)
                        raise
            if not found.keys() >= unset:
                for name in sorted(unset - found.keys()):
                    if name not in factories and name not in nullable:
                        raise FieldError("is missing", name)
                    found[name] = factories[name]() if name in factories else None
            # A frozen dataclass's __init__ costs as much as parsing the line. Fields that are
            # left unset read the class's default, which also keeps the record small.
            record = new(kind)
            assign(record, "__dict__", found)
            return record

        def check_strictly(value: Any) -> Any:
            if type(value) is dict:
                for key, item in value.items():
                    if key not in plan:
                        raise FieldError(f"is unknown; valid fields: {', '.join(plan)}", key[:40])
                    if item is None and key not in nullable:
                        raise FieldError("cannot be null", key)
                if missing := unset - factories.keys() - value.keys():
                    raise FieldError("is missing", min(missing))
            return check(value)

        return check_strictly if self._strict else check


def _shared(build: Check) -> Check:
    """For flat objects that recur on most lines."""
    known: dict[tuple[Any, ...], Any] = {}

    def check(value: Any) -> Any:
        try:
            key = (*value, *value.values())
            return known.get(key) or known.setdefault(key, build(value))
        except (AttributeError, TypeError):
            return build(value)

    return check
