"""Reads a cubin's register count, stack size, parameters and identity from its ELF sections."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass

# Attributes of `.nv.info`. Each holds a symbol and a value.
REGISTER_COUNT, FRAME_SIZE, MIN_STACK_SIZE = 0x2F, 0x11, 0x12
# Of a kernel's own `.nv.info.NAME`, one for each parameter: where its last word holds the size.
PARAMETER_SIZE = {0x17: (18, 0x3FFF), 0x45: (0, 0xFFFF)}
SIZED = 4  # the one attribute format that has a payload
NO_BITS = 8  # the section type that has a size and no content
UNKNOWN_STACK = 0xFFFF_FFFF
# What runs. Other sections hold line info, paths (in the texts of assertions too) and tool names.
MACHINE_CODE = (".text.", ".nv.constant")


@dataclass(frozen=True)
class Cubin:
    identity: str
    registers: int
    stack: int


def read_cubin(cubin: bytes) -> Cubin:
    """Raises ValueError if it is not one."""
    digest = hashlib.sha256()
    values: dict[int, int] = {}
    try:
        for name, content in _sections(cubin):
            if name.startswith(MACHINE_CODE):
                digest.update(struct.pack("<Q", len(content)) + content)
            elif name == ".nv.info":
                for attribute, payload in _attributes(content):
                    value = int.from_bytes(payload[4:], "little")
                    if len(payload) == 8 and value != UNKNOWN_STACK:
                        values[attribute] = max(value, values.get(attribute, 0))
    except (struct.error, IndexError) as error:
        raise ValueError(f"the cubin is damaged: {error}") from error
    stack = max(values.get(FRAME_SIZE, 0), values.get(MIN_STACK_SIZE, 0))
    return Cubin(digest.hexdigest(), values.get(REGISTER_COUNT, 0), stack)


def parameter_sizes(cubin: bytes, kernel: str) -> list[int]:
    """In bytes, and in order. The driver tells them only from CUDA 12.4 on."""
    sizes = {}
    for attribute, payload in _attributes(dict(_sections(cubin)).get(f".nv.info.{kernel}", b"")):
        if attribute in PARAMETER_SIZE:
            ordinal, word = struct.unpack("<4xH2xI", payload)
            shift, mask = PARAMETER_SIZE[attribute]
            sizes[ordinal] = word >> shift & mask
    return [sizes[ordinal] for ordinal in sorted(sizes)]


def _sections(elf: bytes) -> Iterator[tuple[str, bytes]]:
    if not elf.startswith(b"\x7fELF\x02\x01"):
        raise ValueError("the cubin is not a 64-bit ELF file")
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<II16xQQ", elf, table + i * entry_size) for i in range(count)]
    names = headers[names_index][2]
    for name, kind, offset, size in headers:
        text = elf[names + name : elf.index(b"\0", names + name)].decode(errors="replace")
        yield text, b"" if kind == NO_BITS else elf[offset : offset + size]


def _attributes(info: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, at)
        at += 4
        if form == SIZED:
            yield attribute, info[at : at + size]
            at += size
