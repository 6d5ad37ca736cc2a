"""Host memory that the GPU copies into and that the checkers read.

Its blocks are used again and again. Fresh memory would fault on every page, which takes many times
as long as the copy, and the GPU copies fastest into memory that is pinned.
"""

import heapq
import mmap
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from passblame_runner.device import Gpu
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.spans import Spans

BLOCK = 4 << 20
PINNED_FOR_EVERY_GPU = 1


@dataclass
class Lease:
    """Blocks that hold one launch's copies, one after another."""

    blocks: list[int] = field(default_factory=list)
    size: int = 0

    def pieces(self, at: int, spans: Spans) -> Iterator[tuple[slice, slice]]:
        """Where the bytes of the spans lie in their storage and, from `at` on, in the staging."""
        for start, stop in spans.tolist():
            while start < stop:
                block, within = divmod(at, BLOCK)
                length, first = min(stop - start, BLOCK - within), self.blocks[block] * BLOCK
                yield slice(start, start + length), slice(first + within, first + within + length)
                start, at = start + length, at + length


class Staging:
    def __init__(self, kept_bytes: int, most_bytes: int) -> None:
        """What one large launch takes beyond `kept_bytes` is given back to the system."""
        self._kept, blocks = kept_bytes // BLOCK, most_bytes // BLOCK + 1
        self.file = os.memfd_create("passblame")  # a container's /dev/shm is small
        os.ftruncate(self.file, blocks * BLOCK)
        self._mapping = mmap.mmap(self.file, 0)
        self.bytes: Array = np.frombuffer(self._mapping, np.uint8)
        self._free, self._pinned = list(range(blocks)), set[int]()
        self._blocks, self._lock = blocks, threading.Lock()

    def has_room(self, size: int) -> bool:
        return self._blocks - len(self._free) + size // BLOCK < self._kept

    def copy(self, gpu: Gpu, address: int, spans: Spans, lease: Lease) -> int:
        """Adds those bytes of the GPU's memory to the lease. Returns where they start in it."""
        at = lease.size
        lease.size += int(np.diff(spans).sum())
        while len(lease.blocks) * BLOCK < lease.size:
            lease.blocks.append(self._take(gpu))
        for source, target in lease.pieces(at, spans):
            gpu.download(address + source.start, self.bytes[target])
        return at

    def release(self, lease: Lease) -> None:
        while lease.blocks:
            block = lease.blocks.pop()
            if block >= self._kept:
                self._mapping.madvise(mmap.MADV_REMOVE, block * BLOCK, BLOCK)
            with self._lock:
                heapq.heappush(self._free, block)

    def _take(self, gpu: Gpu) -> int:
        with self._lock:
            block = heapq.heappop(self._free)
        if block < self._kept and block not in self._pinned:
            self._pinned.add(block)
            # Where it cannot be pinned, the copy is only slower.
            start = self.bytes.ctypes.data + block * BLOCK
            gpu.api.cuMemHostRegister(start, BLOCK, PINNED_FOR_EVERY_GPU)
        return block


def view_of(file: int) -> Array:
    """The staging, as another process sees it."""
    return np.frombuffer(mmap.mmap(file, 0, prot=mmap.PROT_READ), np.uint8)
