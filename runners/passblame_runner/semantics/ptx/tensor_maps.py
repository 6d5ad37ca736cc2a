"""What TMA is told of a tensor. The driver's format is secret, so its 128 bytes have our own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import Descriptor, NotJudged

BYTES = 128
# Named as `tensormap.replace` names them. Axes come innermost first.
FIELDS = np.dtype(
    {
        "names": [
            *("global_address", "global_stride", "global_dim", "box_dim", "element_stride"),
            *("rank", "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity"),
            "fill_mode",
        ],
        "formats": ["i8", "4i8", "5u4", "5u4", "5u4", *["u1"] * 6],
        "itemsize": BYTES,
    }
)
_TYPES = [
    "u8",
    "u16",
    "u32",
    "s32",
    "u64",
    "s64",
    "f16",
    "f32",
    "f32",
    "f64",
    "bf16",
    "tf32",
    "tf32",
]
TF32, PADDED_FP4 = 11, 14  # by `elemtype`. The latter has 8 bytes of values in every 16.


def encode(descriptor: Descriptor, about: Mapping[str, Any], width: int) -> bytes:
    """`about` is what the compiler says of the parameter, and `width` an element's bytes."""
    if about.get("is_im2col"):
        raise NotJudged("it has an im2col descriptor")
    made, rank = np.zeros((), FIELDS), len(descriptor.shape)
    made["global_address"] = descriptor.base.storage.address + descriptor.base.offset
    made["global_stride"][: rank - 1] = [width * each for each in descriptor.strides[-2::-1]]
    made["global_dim"][:rank] = descriptor.shape[::-1]
    made["global_dim"][0] *= 2 if about.get("fp4_padded") else 1
    made["box_dim"][:rank], made["element_stride"] = about["block_size"][::-1], 1
    made["rank"], made["swizzle_mode"] = rank - 1, about["swizzle"]
    made["elemtype"] = TF32 if descriptor.tf32 else about["elem_type"]
    made["fill_mode"] = descriptor.padding == "nan"
    return made.tobytes()


def swizzled(addresses: Array, span: int) -> Array:
    """Shared addresses, when pieces of 16 bytes are shuffled within each `span` bytes."""
    return np.asarray(addresses ^ (addresses >> 7 & span // 16 - 1) << 4)


@dataclass(frozen=True)
class Box:
    """The pieces that one copy moves."""

    kind: str  # of the elements
    width: int  # of a piece, in bytes
    outside: Array  # in global memory, where `inside` holds
    inside: Array
    spill: Array  # past a row's end but within its last 16 bytes, which a store writes too
    offsets: Array  # in shared memory, before the swizzle
    span: int
    fill: Array  # a piece's bytes, for what lies outside the tensor


def box(data: Array, starts: list[int], rows: list[int] | None, kinds: Mapping[str, int]) -> Box:
    """`rows` are those of a gather or a scatter. `kinds` has the bytes of each type."""
    fields = data.reshape(-1).view(FIELDS)[0]
    rank, code = int(fields["rank"]) + 1, int(fields["elemtype"])
    plain = not fields["interleave_layout"] and not fields["swizzle_atomicity"]
    known = (code < len(_TYPES) or code == PADDED_FP4) and fields["swizzle_mode"] < 4
    if not (
        plain and known and rank == len(starts) and (fields["element_stride"][:rank] == 1).all()
    ):
        raise NotJudged("it has a tensor map of a kind that is not known")
    kind, padded = "u8" if code == PADDED_FP4 else _TYPES[code], code == PADDED_FP4
    sizes, shape = fields["box_dim"][:rank].tolist(), fields["global_dim"][:rank].tolist()
    if not all(0 < each <= 256 for each in sizes):
        raise NotJudged("it has a tensor map whose box TMA does not allow")
    first, length, end = (n * kinds[kind] // (1 + padded) for n in (starts[0], sizes[0], shape[0]))
    ragged = first < end < first + length
    width = int(np.gcd.reduce([8 if padded else 16, first, length, end * ragged]))
    outside = np.arange(first, first + length, width)
    inside = np.stack(
        [(outside >= 0) & (outside < end), (outside >= end) & (outside < end + -end % 16)]
    )
    for axis in range(1, rank):
        index = np.array(rows) if rows else starts[axis] + np.arange(sizes[axis])
        outside = (index[:, None] * fields["global_stride"][axis - 1] + outside).ravel()
        inside = (((index >= 0) & (index < shape[axis]))[:, None] & inside[:, None]).reshape(2, -1)
    offsets = np.arange(len(outside)) * width
    offsets = offsets // 8 * 16 + offsets % 8 if padded else offsets
    # What a GPU fills with is a NaN in every float type.
    fill = np.resize(np.array([0xF7, 0x7F], np.uint8) * bool(fields["fill_mode"]), width)
    span = 16 << int(fields["swizzle_mode"])
    return Box(
        kind, width, outside + fields["global_address"], inside[0], inside[1], offsets, span, fill
    )
