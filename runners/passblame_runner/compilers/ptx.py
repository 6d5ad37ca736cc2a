"""The instruction mix of a PTX module."""

import re
from collections import Counter
from typing import Any

# An opcode, and for `cp.async` the size that is its third operand. Inline assembly puts several
# instructions on a line, so each is found from the `;`, `{` or line break before it.
INSTRUCTION = re.compile(
    r"[\n;{][ \t]*(?:@!?%?\w+[ \t]+)?"
    r"(?:(cp\.async\.c[ag])[^\]]*\][^\]]*\],\s*(\d\w*)|([a-z][\w.:]*)(?=[ \t;]))"
)
ELEMENT = re.compile(r"\.(?:bf|[bfsu])(\d+)(x2)?$")
VECTOR = re.compile(r"\.v(\d)\.")
# LLVM says in a comment after a block's label which loops hold it.
BLOCK = re.compile(r"\n(?:\$L__BB\w+|// %bb\.\d+):")
IN_LOOP = re.compile(r"(?:\s*//[^\n]*\n)*?\s*//[^\n]*Loop")
LOCAL_ARRAY = re.compile(r"\.local\s[^\n]*\[(\d+)\]")
# Oldest first.
TENSOR_CORES = {
    "mma": ("mma.", "wmma.mma"),
    "wgmma": ("wgmma.mma_async",),
    "tcgen05": ("tcgen05.mma",),
}
BARRIERS = ("bar.sync", "bar.cta.sync", "barrier.sync", "barrier.cta.sync", "barrier.cluster.wait")


def instruction_mix(ptx: str) -> dict[str, Any]:
    """By the names of the fields of `Resources`."""
    code = ptx.partition("\t.section\t.debug")[0]
    loads: Counter[int] = Counter()  # instructions, by their width in bits
    stores: Counter[int] = Counter()
    opcodes: Counter[str] = Counter()
    for (copy, size, opcode), count in Counter(INSTRUCTION.findall(code)).items():
        opcodes[copy or opcode] += count
        if copy:
            loads[8 * int(size, 0)] += count
        elif ".global" in opcode and opcode.startswith(("ld.", "st.", "atom.", "red.")):
            (loads if opcode.startswith("ld.") else stores)[_bits(opcode)] += count

    def total(*prefixes: str, having: str = "") -> int:
        return sum(n for op, n in opcodes.items() if op.startswith(prefixes) and having in op)

    cores = {kind: total(*prefixes) for kind, prefixes in TENSOR_CORES.items()}
    bulk_loads = total("cp.async.bulk", having=".shared::cluster.global")
    bulk_loads += total("cp.async.bulk", having=".shared::cta.global")
    copies = total("cp.async.ca", "cp.async.cg")
    looped = (block for block in BLOCK.split(code) if IN_LOOP.match(block))
    return {
        "instructions": sum(opcodes.values()),
        "loops": code.count("Loop Header"),
        "loop_instructions": sum(len(INSTRUCTION.findall(block)) for block in looped),
        "tensor_core": sum(cores.values()),
        "tensor_core_kind": next((kind for kind in reversed(cores) if cores[kind]), ""),
        "async_copies": copies + bulk_loads,
        "loads": sum(loads.values()) - copies,
        "stores": sum(stores.values()),
        "load_bits": _usual_width(loads),
        "store_bits": _usual_width(stores),
        "shared_accesses": total("ld.", "st.", having=".shared") + total("ldmatrix", "stmatrix"),
        "shuffles": total("shfl."),
        "barriers": total(*BARRIERS),
    }


def declared_stack(ptx: str) -> int:
    """Bytes of local arrays, such as those of `printf` and of a sine's slow path."""
    return sum(-(-int(size) // 8) * 8 for size in LOCAL_ARRAY.findall(ptx))


def _bits(opcode: str) -> int:
    element, vector = ELEMENT.search(opcode), VECTOR.search(opcode)
    bits = int(element[1]) * (2 if element[2] else 1) if element else 32
    return bits * (int(vector[1]) if vector else 1)


def _usual_width(accesses: Counter[int]) -> int:
    """Weighed by bytes, so that a few scalars beside the tensors do not count."""
    whole, narrower = sum(bits * count for bits, count in accesses.items()), 0
    for bits in sorted(accesses):
        narrower += bits * accesses[bits]
        if 4 * narrower > whole:
            return bits
    return 0
