"""Tensor descriptors and block pointers: a base, shape and strides, addressed tile by tile."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from passblame_runner.semantics import affine, bounds, transfers
from passblame_runner.semantics.affine import Integers, dense
from passblame_runner.semantics.formats import Array, Format, to_tf32
from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import atomics
from passblame_runner.semantics.ops.shapes import rearranging
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, Pointer, Value, lift, marked, merge, take


@dataclass(frozen=True)
class Tile:
    """A Handle's fields by name. Each is a scalar for each instance, and strides count elements."""

    base: Pointer
    pads_with_nan: Array
    shape: Sequence[Array]
    strides: Sequence[Array]
    offsets: Sequence[Array] = ()  # of a block pointer
    tf32: bool = False  # loads round to TF32

    @staticmethod
    def of(handle: Handle) -> "Tile":
        (rank, tf32), (base, nan, *rest) = handle.shared, handle.fields
        return Tile(base, nan, rest[:rank], rest[rank : 2 * rank], rest[2 * rank :], tf32)

    def handle(self) -> Handle:
        fields = (self.base, self.pads_with_nan, *self.shape, *self.strides, *self.offsets)
        return Handle((len(self.shape), self.tf32), fields)

    @staticmethod
    def filler(nan: Array, kind: Type) -> Array:
        fill = np.where(nan & kind.element.is_float, np.nan, 0).astype(kind.element.dtype)
        return lift(fill, len(kind.shape))

    def locate(
        self, starts: Sequence[Integers], kind: Type, checked: Iterable[int] | None = None
    ) -> tuple[Pointer, Array | None]:
        """Pointers and a mask for a tile. It may lack leading axes of length 1."""
        rank, width = len(kind.shape), kind.element.width
        pointer = Pointer(self.base.origin, lift(dense(self.base.address), rank))
        checked = set(range(len(self.shape)) if checked is None else checked)
        mask = None
        for axis, start in enumerate(starts):
            own = axis - (len(starts) - rank)
            index = affine.resize(start, np.int64)
            if isinstance(index, np.ndarray) and index.ndim == 1:
                index = lift(index, rank)
                if own >= 0:
                    ramp = affine.arange(0, kind.shape[own], own + 1, rank + 1, np.int64)
                    index = affine.add(index, ramp)
            stride = lift(self.strides[axis].astype(np.int64), rank)
            offset = affine.multiply(index, stride)
            pointer = pointer.advanced(dense(index) * stride if offset is None else offset, width)
            if axis in checked:
                size = lift(self.shape[axis], rank)
                below = affine.decide(operator.lt, index, size)
                if below is None or not below.all() or affine.span(index)[0] < 0:
                    inside = (dense(index) >= 0) & (dense(index) < size)
                    mask = inside if mask is None else mask & inside
        return pointer, mask


def _plain(frame: Frame, values: Iterable[Value]) -> list[Value]:
    return [frame.decided(value, "an address") for value in values]


@op("tt.make_tensor_descriptor", "tt.make_tensor_ptr")
def make_descriptor(node: Node) -> Meaning:
    rank = (len(node.inputs) - 1) // (3 if node.op.name == "tt.make_tensor_ptr" else 2)
    nan = np.array([node.integer("padding", 1) == 2])

    def run(frame: Frame, *operands: Value) -> Value:
        # A descriptor of undefined values does no harm until it is used.
        base, *rest = (frame.split(operand)[0] for operand in operands)
        return Handle((rank, False), (base, nan, *rest))

    return run


@op("tt.advance")
def advance(node: Node) -> Meaning:
    def run(frame: Frame, block: Handle, *steps: Value) -> Value:
        moved = map(np.add, Tile.of(block).offsets, _plain(frame, steps))
        return Handle(block.shared, (*block.fields[: -len(steps)], *moved))

    return run


def block_access(frame: Frame, node: Node, block: Handle) -> tuple[Pointer, Array | None]:
    tile = Tile.of(block)
    return tile.locate(tile.offsets, node.operands[0], node.integers("boundaryCheck"))


_AS_COLUMN = rearranging([0, 1, None])


def _locate(
    frame: Frame, tile: Tile, indices: Sequence[Value], kind: Type
) -> tuple[Pointer, Value]:
    starts = _plain(frame, indices)
    if dense(starts[0]).ndim > 1:  # a gather or scatter names each row
        starts[0] = _AS_COLUMN(frame, starts[0])
    return tile.locate(starts, kind)


def read_tile(
    frame: Frame, node: Node, handle: Handle, indices: Sequence[Value], kind: Type
) -> Value:
    tile = Tile.of(handle)
    pointer, mask = _locate(frame, tile, indices, kind)
    other = None if mask is None else Tile.filler(tile.pads_with_nan, kind)
    value = transfers.load(frame, node.op, kind.element, pointer, mask, other)
    if not tile.tf32 or kind.element.name != "f32":
        return value
    value, mark = frame.split(value)
    return marked(np.where(np.isfinite(value), to_tf32(value).view(np.float32), value), mark)


def tile_writer(node: Node, kind: Type) -> Meaning:
    """Stores a tile, or with a `kind` attribute combines it with what is there."""
    update = _reduction(node, kind.element) if node.text("kind") else None
    node.cost = 2.0 * kind.size

    def write(frame: Frame, handle: Handle, indices: Sequence[Value], value: Value) -> None:
        tile = Tile.of(handle)
        pointer, mask = _locate(frame, tile, indices, kind)
        if frame.machine.on_device and mask is not None:
            # TMA writes 16 bytes at a time, so also the padding after a row's last element.
            unit = 16 // kind.element.width
            padded = replace(tile, shape=[*tile.shape[:-1], -(-tile.shape[-1] // unit) * unit])
            wider = _locate(frame, padded, indices, kind)[1]
            mask = marked(mask, bounds.anything(~mask if wider is None else wider & ~mask))
        if update is None:
            transfers.store(frame, node.op, kind.element, pointer, value, mask, kind.shape)
        else:
            atomics.read_modify_write(
                frame, node.op, kind.element, update, pointer, [value], mask, kind.shape
            )

    return write


def _reduction(node: Node, format: Format) -> atomics.Update:
    is_unsigned = f"xui{format.bits}" in node.op.operand_types[0]
    least, most = (atomics.UMIN, atomics.UMAX) if is_unsigned else (atomics.MIN, atomics.MAX)
    kinds = {1: atomics.ADD, 2: least, 3: most, 6: atomics.AND, 7: atomics.OR, 8: atomics.XOR}
    return kinds.get(node.integer("kind")) or unsupported(f"{node.op.name} (inc, dec)")


@op("tt.descriptor_load", "tt.descriptor_gather", pure=False)
def descriptor_load(node: Node) -> Meaning:
    node.cost = 1.5 * node.result.size
    return lambda frame, handle, *indices: read_tile(frame, node, handle, indices, node.result)


@op("tt.descriptor_store", "tt.descriptor_reduce", pure=False)
def descriptor_store(node: Node) -> Meaning:
    write = tile_writer(node, node.operands[1])
    return lambda frame, handle, value, *indices: write(frame, handle, indices, value)


@op("tt.descriptor_scatter", pure=False)
def descriptor_scatter(node: Node) -> Meaning:
    write = tile_writer(node, node.operands[3])
    return lambda frame, handle, rows, column, value: write(frame, handle, (rows, column), value)


@dataclass(eq=False)
class Scratch:
    """Memory of each instance's own, in which it builds descriptors for TMA."""

    # By offset, newest last: the lanes that wrote there, and what.
    written: dict[int, list[tuple[Array, Handle]]] = field(default_factory=dict)


@op("ttg.global_scratch_alloc")
def scratch_alloc(node: Node) -> Meaning:
    return lambda frame: Pointer(
        frame.batch.state.setdefault(node, Scratch()), np.zeros(1, np.int64)
    )


def _slots(frame: Frame, pointer: Value) -> tuple[Scratch, list[tuple[int, Array]]]:
    """Each offset into scratch memory, with the instances that point there."""
    pointer = frame.split(pointer)[0]
    if not isinstance(pointer.origin, Scratch):
        raise NotJudged("a descriptor is passed as raw memory")
    offsets = np.broadcast_to(pointer.address, frame.size)
    return pointer.origin, [
        (at, np.flatnonzero(offsets == at)) for at in np.unique(offsets).tolist()
    ]


_LAST_PLAIN_TMA_TYPE = 12  # later ones are packed into fewer bits than a byte
_PADDED_FP4 = 14


@op("ttng.tensormap_create", pure=False)
def tensormap_create(node: Node) -> Meaning:
    """Its axes come innermost first, and its strides in bytes."""
    groups, width = node.segments(), node.operands[1].element.width
    per_byte = 2 if node.integer("elem_type") == _PADDED_FP4 else 1
    if node.integer("elem_type") > _LAST_PLAIN_TMA_TYPE and per_byte == 1:
        unsupported("ttng.tensormap_create (of a packed type)")
    nan = np.array([node.integer("fill_mode") == 1])

    def run(frame: Frame, *operands: Value) -> None:
        values = [frame.split(operand)[0] for operand in operands]
        strides = [stride // width for stride in values[groups[4]][::-1]] + [np.ones(1, np.int64)]
        innermost, *outer = values[groups[3]]
        handle = Tile(values[1], nan, [*outer[::-1], innermost // per_byte], strides).handle()
        scratch, slots = _slots(frame, operands[0])
        for offset, index in slots:
            lanes = frame.lanes[index]
            older = scratch.written.get(offset, [])
            older = [entry for entry in older if not np.isin(entry[0], lanes).all()]
            scratch.written[offset] = [*older, (lanes, take(handle, index))]

    return run


@op("ttng.reinterpret_tensor_descriptor")
def reinterpret(node: Node) -> Meaning:
    def run(frame: Frame, pointer: Value) -> Value:
        scratch, slots = _slots(frame, pointer)
        parts, indices = [], []
        for offset, index in slots:
            for lanes, handle in reversed(scratch.written.get(offset, [])):
                found = np.isin(frame.lanes[index], lanes)
                if found.any():
                    parts.append(take(handle, np.searchsorted(lanes, frame.lanes[index[found]])))
                    indices.append(index[found])
                    index = index[~found]
            if len(index):
                parts.append(None)
                indices.append(index)
        return merge(parts, indices, frame.size)

    return run
