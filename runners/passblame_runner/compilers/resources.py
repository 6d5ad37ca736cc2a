"""From a compile's outputs to its `Resources`."""

import hashlib
from collections.abc import Mapping
from typing import Any

from passblame_runner.compilers.cubin import read_cubin
from passblame_runner.compilers.ptx import declared_stack, instruction_mix
from passblame_runner.gpus import DEFAULT_ARCH, GPUS, KIB, Gpu
from passblame_runner.records import Resources

WARP = 32
# Of every architecture from sm_80 on, as in NVIDIA's occupancy calculator.
SCHEDULERS = 4
REGISTERS_PER_SCHEDULER = 16_384
REGISTER_UNIT = 256  # for a warp
SHARED_UNIT = 128
SHARED_RESERVED = KIB  # for each block
TENSOR_MEMORY_COLUMNS = 512
MOST_BLOCKS = {(8, 6): 16, (8, 9): 24, (12, 0): 24}  # otherwise 32


def measure(outputs: Mapping[str, bytes], metadata: Mapping[str, Any], arch: str) -> Resources:
    """`outputs` holds the stages `ptx` and `cubin`. Raises ValueError if they cannot be read."""
    cubin, ptx = read_cubin(outputs["cubin"]), outputs["ptx"].decode(errors="replace")
    warps, shared = int(metadata["num_warps"]), int(metadata.get("shared") or 0)
    gpu = GPUS.get(arch, GPUS[DEFAULT_ARCH])
    blocks = resident_blocks(gpu, warps, cubin.registers, shared)
    if columns := metadata.get("tmem_size"):
        blocks = min(blocks, TENSOR_MEMORY_COLUMNS // columns)
    launched_as = (cubin.identity, warps, shared, metadata.get("num_ctas", 1))
    return Resources(
        binary=hashlib.sha256(repr(launched_as).encode()).hexdigest()[:16],
        warps=warps,
        registers=cubin.registers,
        spilled=max(0, cubin.stack - declared_stack(ptx)),
        shared=shared,
        blocks=blocks,
        occupancy=round(100 * blocks * warps * WARP / gpu.threads_per_multiprocessor),
        **instruction_mix(ptx),
    )


def resident_blocks(gpu: Gpu, warps: int, registers: int, shared: int) -> int:
    per_warp = _round_up(max(registers, 1) * WARP, REGISTER_UNIT)
    return min(
        MOST_BLOCKS.get(gpu.capability, 32),
        gpu.threads_per_multiprocessor // (warps * WARP),
        REGISTERS_PER_SCHEDULER // per_warp * SCHEDULERS // warps,
        (gpu.shared_per_block + SHARED_RESERVED)
        // _round_up(shared + SHARED_RESERVED, SHARED_UNIT),
    )


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
