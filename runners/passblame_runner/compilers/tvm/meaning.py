"""Executes a scalar TIR function as it is written, for a second opinion on a failed test.

Anything that it does not know, and anything that TIR leaves undefined, raises `Unknown`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from passblame_runner.compilers.tvm.scalars import OPERATIONS, Unknown, conversion

MAX_STEPS = 500_000
MAX_ELEMENTS = 1 << 20
PARALLEL, VECTORIZED, THREAD_BINDING = 1, 2, 4  # kinds of loop
REDUCTION = 2  # a kind of block axis

Thunk = Callable[[], Any]


class OwnFault(Exception):
    """The function is wrong as it is written. The message follows "its source"."""


class _Unwritten(Exception):
    pass


@dataclass
class _Memory:
    shape: tuple[int, ...]
    cells: list[Any]  # None where nothing has written
    given: bool = False
    # For an argument's cells: in which iteration of each concurrent loop they were written.
    writers: dict[int, dict[int, int]] = field(default_factory=dict)


def execute(function: Any, arguments: Sequence[Any]) -> dict[int, Any]:
    """The arrays among the arguments as the function leaves them, by their places."""
    if "layout=" in function.script():
        raise Unknown("a buffer with a layout of its own")
    machine, given = _Machine(), {}
    buffers = getattr(function, "buffer_map", {})  # from 0.26 on, a parameter is its buffer
    for place, (parameter, value) in enumerate(zip(function.params, arguments, strict=True)):
        if not isinstance(value, np.ndarray):
            machine.values[_key(parameter)] = conversion(parameter)(value)
            continue
        buffer = buffers.get(parameter, parameter)
        if value.size > MAX_ELEMENTS or len(buffer.strides):
            raise Unknown("a large or strided buffer")
        for extent, size in zip(buffer.shape, value.shape, strict=True):
            machine.values.setdefault(_key(extent), size)
        flat = value.reshape(-1)
        memory = _Memory(value.shape, list(flat) if flat.dtype.kind == "f" else flat.tolist(), True)
        machine.memories[_key(buffer)] = given[place] = memory
    try:
        with np.errstate(all="ignore"):
            machine.statement(function.body)()
    except _Unwritten as error:
        raise OwnFault(f"uses `{error}` before anything wrote it") from None
    except ZeroDivisionError:
        raise OwnFault("divides by zero") from None
    return {
        place: np.array(memory.cells, arguments[place].dtype).reshape(memory.shape)
        for place, memory in given.items()
    }


def _key(node: Any) -> int:
    return int(node.__chandle__())


class _Machine:
    """Turns each node into a closure, since reading a node's fields is slow."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {}
        self.memories: dict[int, _Memory] = {}
        self.steps = 0
        self.lanes: dict[int, int] = {}  # the iteration of each concurrent loop that is running

    def expression(self, node: Any) -> Thunk:
        kind, values = type(node).__name__, self.values
        if kind == "Var":
            key = _key(node)
            return lambda: values[key]
        convert = conversion(node, wraps=kind == "Cast")
        if kind in ("IntImm", "FloatImm"):
            constant = convert(node.value)
            return lambda: constant
        if kind in ("BufferLoad", "TensorLoad"):
            return self._load(node, node.buffer if kind == "BufferLoad" else node.source)
        if kind == "Call":
            kind, fields = str(node.op.name).partition(".")[2], list(node.args)
        else:
            names = ("condition", "true_value", "false_value", "value", "a", "b")
            fields = [getattr(node, name) for name in names if hasattr(node, name)]
        a, *rest = map(self.expression, fields)
        if kind in ("Select", "if_then_else"):
            return lambda: rest[0]() if a() else rest[1]()
        if kind in ("And", "Or"):
            return lambda: rest[0]() if bool(a()) == (kind == "And") else kind == "Or"
        if kind == "Cast":
            return lambda: convert(a())
        if kind not in OPERATIONS:
            raise Unknown(kind)
        apply = OPERATIONS[kind]
        return lambda: convert(apply(a(), *[each() for each in rest]))

    def statement(self, node: Any) -> Thunk:
        if node is None:
            return lambda: None
        if (method := getattr(self, "_" + type(node).__name__.lower(), None)) is None:
            raise Unknown(type(node).__name__)
        thunk: Thunk = method(node)
        return thunk

    def _place(self, node: Any, buffer: Any, verb: str) -> Callable[[], tuple[_Memory, int]]:
        if getattr(node, "predicate", None) is not None:
            raise Unknown("a predicated access")
        key, name, indices = _key(buffer), buffer.name, list(map(self.expression, node.indices))

        def place() -> tuple[_Memory, int]:
            memory, offset = self.memories[key], 0
            at = [index() for index in indices]
            for index, extent in zip(at, memory.shape, strict=True):
                if not 0 <= index < extent:
                    raise OwnFault(f"{verb} outside `{name}`")
                offset = offset * extent + index
            return memory, offset

        return place

    def _load(self, node: Any, buffer: Any) -> Thunk:
        place, name = self._place(node, buffer, "reads"), buffer.name

        def load() -> Any:
            memory, offset = place()
            if (value := memory.cells[offset]) is None:
                raise _Unwritten(name)
            written = memory.writers.get(offset, {})
            if any(written.get(loop, lane) != lane for loop, lane in self.lanes.items()):
                raise OwnFault(f"passes `{name}` between iterations that run at once")
            return value

        return load

    def _bufferstore(self, node: Any) -> Thunk:
        place, value = self._place(node, node.buffer, "writes"), self.expression(node.value)

        def store() -> None:
            memory, offset = place()
            try:
                memory.cells[offset] = value()
                if memory.given and self.lanes:
                    memory.writers[offset] = self.lanes
            except _Unwritten:
                if memory.given:
                    raise
                memory.cells[offset] = None  # padding may be copied about, if it is never used

        return store

    def _allocbuffer(self, node: Any, buffer: Any = None) -> Thunk:
        buffer = node.buffer if buffer is None else buffer
        key, extents = _key(buffer), list(map(self.expression, buffer.shape))

        def allocate() -> None:
            shape = tuple(extent() for extent in extents)
            self._spend(math.prod(shape) // 100)
            self.memories[key] = _Memory(shape, [None] * math.prod(shape))

        return allocate

    def _seqstmt(self, node: Any) -> Thunk:
        parts = list(map(self.statement, node.seq))
        return lambda: [part() for part in parts]

    def _bind(self, node: Any) -> Thunk:
        key, value = _key(node.var), self.expression(node.value)
        return lambda: self.values.update({key: value()})

    def _ifthenelse(self, node: Any) -> Thunk:
        condition = self.expression(node.condition)
        then, otherwise = self.statement(node.then_case), self.statement(node.else_case)
        return lambda: then() if condition() else otherwise()

    def _while(self, node: Any) -> Thunk:
        condition, body = self.expression(node.condition), self.statement(node.body)

        def loop() -> None:
            while condition():
                self._spend(1)
                body()

        return loop

    def _for(self, node: Any) -> Thunk:
        if int(node.kind) == THREAD_BINDING or node.step is not None:
            raise Unknown("a loop over threads, or with a step")
        key, body = _key(node.loop_var), self.statement(node.body)
        concurrent = int(node.kind) in (PARALLEL, VECTORIZED)
        first, extent = self.expression(node.min), self.expression(node.extent)

        def loop() -> None:
            start, count = first(), extent()
            self._spend(max(count, 0))
            outer, this = self.lanes, self.steps  # no other run of a loop has this count
            for index in range(start, start + count):
                self.values[key] = index
                self.lanes = outer | {this: index} if concurrent else outer
                body()
            self.lanes = outer

        return loop

    def _sblockrealize(self, node: Any) -> Thunk:
        block, predicate = node.block, self.expression(node.predicate)
        if len(block.match_buffers):
            raise Unknown("a view of a buffer")
        keys = [_key(axis.var) for axis in block.iter_vars]
        values = list(map(self.expression, node.iter_values))
        reduced = [
            (_key(axis.var), self.expression(axis.dom.min))
            for axis in block.iter_vars
            if int(axis.iter_type) == REDUCTION
        ]
        allocations = [self._allocbuffer(None, buffer) for buffer in block.alloc_buffers]
        init, body = self.statement(block.init), self.statement(block.body)

        def realise() -> None:
            if predicate():
                self.values.update(zip(keys, [value() for value in values], strict=True))
                for allocate in allocations:
                    allocate()
                if all(self.values[key] == first() for key, first in reduced):
                    init()
                body()

        return realise

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Unknown("too many steps")
