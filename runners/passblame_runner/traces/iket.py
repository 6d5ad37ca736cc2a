"""Reads the `*.trace.json` of IKET, NVIDIA's in-kernel event tracer."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from passblame_runner.traces.assembly import Events, assemble
from passblame_runner.traces.iket_runs import COLUMNS, Runs
from passblame_runner.traces.model import Clock, Numbering, Table, Tool, Trace, TraceError

Record = dict[str, Any]
_DIMENSIONS = [f"{what}Dim{axis}" for what in ("grid", "block") for axis in "XYZ"]
_BITS = (1 << 64) - 1
_STRUCT_CODES = {1: "b", 2: "B", 3: "h", 4: "H", 5: "i", 6: "I", 7: "q", 16: "Q"}
_STRUCT_CODES |= {11: "e", 13: "f", 14: "d"}
_BFLOAT16, _FLOAT32 = 12, 13


def is_iket(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    launches = document.get("launches")
    if "graphLaunches" in document or (launches is not None and "stringTable" in document):
        return True
    return isinstance(launches, list) and all(
        isinstance(launch, dict) and "kernelName" in launch for launch in launches
    )


def read_iket(document: Record, runs: Runs) -> Trace:
    graphs = document.get("graphLaunches") or {}
    launches = [*(document.get("launches") or ()), *(e for g in sorted(graphs) for e in graphs[g])]
    reader = _Reader(document, runs)
    ranges = reader.events("ranges", launches, reader.range)
    markers = reader.events("markers", launches, reader.marker)
    lifetimes = reader.events("warpLifetimes", launches, reader.lifetime)
    return assemble(
        Tool.IKET,
        Clock.NANOSECONDS,
        [(_text(launch["kernelName"]), _shape(launch)) for launch in launches],
        list(reader.names),
        reader.places(),
        ranges,
        markers | {"end": markers["start"]},
        lifetimes,
    )


def payload_value(payload_type: int, bits: int) -> int | float | str | None:
    """What a payload's raw bits stand for. Pointers, fp4 and fp8 (of no stated kind) stay hex."""
    if not payload_type:
        return None
    if payload_type == _BFLOAT16:
        payload_type, bits = _FLOAT32, (bits & 0xFFFF) << 16
    if code := _STRUCT_CODES.get(payload_type):
        value: int | float = struct.unpack_from("<" + code, bits.to_bytes(8, "little"))[0]
        return value
    return hex(bits)


class _Reader:
    """Turns records into rows of `COLUMNS`, numbering names and places that are given inline."""

    def __init__(self, document: Record, runs: Runs) -> None:
        self.runs = runs
        self.names = Numbering()
        strings = document.get("stringTable") or ()
        self.name_of = [self.names[_text(name)] for name in strings]
        listed = self._gather("locationTable", [document], _coordinates)[0]
        self.listed = listed.T.astype(np.int64)
        self.inline = Numbering()

    def places(self) -> Table:
        return np.concatenate([self.listed, np.array(list(self.inline), np.int64).reshape(-1, 4)])

    def events(self, kind: str, launches: list[Record], row: Callable[[Record], Any]) -> Events:
        columns, launch = self._gather(kind, launches, row)
        events = dict(zip(COLUMNS[kind], columns, strict=True))
        for key in events.keys() - {"payload"}:
            events[key] = events[key].view(np.int64)
            if (events[key] < 0).any():
                raise OverflowError(f"a number in `{kind}` is too large")
        return events | {"launch": launch}

    def range(self, record: Record) -> tuple[int, ...]:
        opening = (record.get("internalEvents") or [record])[0]
        inline = "warpLocIdxs" not in record
        return (
            _whole(record["endTs"]),
            *_payload(opening if "payloadType" in opening else record),
            self._name(record, "rangeName"),
            _whole(record["startTs"]),
            self._inline(record["warpLocs"][0]) if inline else self._at(record["warpLocIdxs"][0]),
        )

    def marker(self, record: Record) -> tuple[int, ...]:
        name = self._name(record, "markerName")
        return self._place(record), name, *_payload(record), _whole(record["timestamp"])

    def lifetime(self, record: Record) -> tuple[int, ...]:
        return _whole(record["endTs"]), self._place(record), _whole(record["startTs"])

    def _gather(
        self, kind: str, owners: list[Record], row: Callable[[Record], Any]
    ) -> tuple[Table, Table]:
        """The owners' records of one kind in the file's order, and the owner of each."""
        lifted, key = self.runs.take(kind), self.runs.key(kind)
        self._resolve(kind, lifted)
        rows: list[Any] = []
        spans = []
        for at, owner in enumerate(owners):
            for record in owner.get(kind) or ():
                if key in record:
                    spans.append((*record[key], at))
                else:
                    spans.append((lifted.shape[1] + len(rows), 1, at))
                    rows.append(row(record))
        read = np.array(rows, np.uint64).reshape(-1, len(lifted)).T
        first, count, owner_of = np.array(spans, np.int64).reshape(-1, 3).T
        order = np.arange(count.sum()) + np.repeat(first - (np.cumsum(count) - count), count)
        columns = np.concatenate([lifted, read], axis=1).take(order, axis=1)
        return columns, np.repeat(owner_of, count)

    def _resolve(self, kind: str, lifted: Table) -> None:
        """Does for lifted records what `_name` and `_at` do for one."""
        for column, values in zip(COLUMNS[kind], lifted, strict=True):
            if column == "place" and len(values):
                self._at(int(values.max()))
            elif column == "name" and len(values):
                _within(int(values.max()), len(self.name_of), "stringTable")
                values[:] = np.array(self.name_of, np.uint64)[values.view(np.int64)]

    def _name(self, record: Record, key: str) -> int:
        if key in record:
            return self.names[_text(record[key])]
        return self.name_of[_within(record[key + "Idx"], len(self.name_of), "stringTable")]

    def _place(self, record: Record) -> int:
        if "locIdx" in record:
            return self._at(record["locIdx"])
        return self._inline(record.get("location") or record["warpLocation"])

    def _at(self, index: Any) -> int:
        return _within(index, len(self.listed), "locationTable")

    def _inline(self, location: Record) -> int:
        return len(self.listed) + self.inline[_coordinates(location)]


def _within(index: Any, length: int, name: str) -> int:
    if (at := _whole(index)) >= length:
        raise TraceError(f"it is damaged: it uses entry {at} of `{name}`, which has {length}")
    return at


def _coordinates(location: Record) -> tuple[int, ...]:
    x, y, z = map(_whole, location["ctaId"])
    return x, y, z, _whole(location["warpId"])


def _shape(launch: Record) -> int:
    return hash(tuple(_whole(launch.get(key, 1)) for key in _DIMENSIONS))


def _payload(record: Record) -> tuple[int, int]:
    bits = record.get("payloadVal") or 0
    unsigned = bits & _BITS if type(bits) is int else _whole(bits)
    return _whole(record.get("payloadType") or 0), unsigned


def _whole(value: Any) -> int:
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, str) and value.isdecimal():  # how JavaScript keeps 64 bits
        return int(value)
    if isinstance(value, float) and value.is_integer() and value >= 0:
        if value < 1 << 53:
            return int(value)
        raise TraceError(
            f"it has the float {value} for an integer: the program that last saved it has "
            "rounded its timestamps, so use the file that run-iket wrote"
        )
    raise ValueError(f"{value!r:.40} stands where a whole number belongs")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.40} stands where a name belongs")
    return value.strip()
