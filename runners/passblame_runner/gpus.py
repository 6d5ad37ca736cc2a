"""The real GPU that the stand-in answers as, for each architecture."""

from dataclasses import dataclass

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    memory: int
    l2_cache: int
    shared_per_block: int  # the most that a kernel can opt in to
    threads_per_multiprocessor: int = 2048

    @property
    def clocks(self) -> "Clocks":
        return _CLOCKS[self.capability]


@dataclass(frozen=True)
class Clocks:
    """As the driver gives them. Suites work out a GPU's peak speed and bandwidth from these."""

    multiprocessor_khz: int
    memory_khz: int
    memory_bus_bits: int


GPUS = {
    "sm_80": Gpu("NVIDIA A100-SXM4-80GB", (8, 0), 108, 81_920 * MIB, 40 * MIB, 163 * KIB),
    "sm_86": Gpu("NVIDIA A10", (8, 6), 72, 23_028 * MIB, 6 * MIB, 99 * KIB, 1536),
    "sm_89": Gpu("NVIDIA L40S", (8, 9), 142, 46_068 * MIB, 96 * MIB, 99 * KIB, 1536),
    "sm_90": Gpu("NVIDIA H100 80GB HBM3", (9, 0), 132, 81_559 * MIB, 50 * MIB, 227 * KIB),
    "sm_100": Gpu("NVIDIA B200", (10, 0), 148, 183_359 * MIB, 126 * MIB, 227 * KIB),
    "sm_120": Gpu("NVIDIA GeForce RTX 5090", (12, 0), 170, 32_607 * MIB, 96 * MIB, 99 * KIB, 1536),
}
_CLOCKS = {
    (8, 0): Clocks(1_410_000, 1_593_000, 5120),
    (8, 6): Clocks(1_695_000, 6_251_000, 384),
    (8, 9): Clocks(2_520_000, 9_001_000, 384),
    (9, 0): Clocks(1_980_000, 2_619_000, 5120),
    (10, 0): Clocks(1_965_000, 3_996_000, 7680),
    (12, 0): Clocks(2_407_000, 14_001_000, 512),
}
GRID_LIMITS = (2**31 - 1, 65_535, 65_535)  # on every one
DEFAULT_ARCH = "sm_90"
