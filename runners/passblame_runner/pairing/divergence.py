"""Where two pipelines part, for releases that cannot read each other's modules.

Texts cannot be compared across releases, so each module is reduced to the ops and layouts that
cost something.
"""

import re
from collections import Counter
from collections.abc import Sequence

Sketch = Counter[str]

# By the start of their names, which releases lengthen.
OPS = {
    "conversion": r"ttg\.convert_layout",
    "buffer": r"ttg\.local_(?:alloc|load|store)|ttng\.tmem_",
    "copy": r"ttg\.async_copy|ttng\.async_tma",
    "dot": r"tt\.dot|ttng\.warp_group_dot(?!_)|ttng\.tc_gen5_mma",
    "access": r"tt\.(?:descriptor_\w+|load|store|atomic_\w+)",
    "reduction": r"tt\.(?:reduce|scan|gather)(?!\.)",
}
OP = re.compile("|".join(rf"(?P<{kind}>(?:{names})\w*)" for kind, names in OPS.items()))
ALIAS = re.compile(r"^(#\w+) = #(\w+\.\w+)<(.*)>$", re.MULTILINE)
SHAPE = re.compile(r"(?:tensor|memdesc)<([\dx]+)x")
LAYOUT_FIELDS = re.compile(
    r"(?:sizePerThread|threadsPerWarp|warpsPerCTA|order|instrShape) = \[.*?\]|versionMajor = \d+"
)
# The kinds of op that can bring a loss about. For any other loss a divergence proves too little.
CAUSES = {
    "shared": {"conversion", "buffer", "copy", "reduction"},
    "shared_accesses": {"conversion", "buffer", "copy", "reduction"},
    "barriers": {"conversion", "buffer", "copy", "reduction"},
    "tensor_core_kind": {"dot"},
    "async_copies": {"copy", "access"},
    "load_bits": {"copy", "access"},
    "loads": {"copy", "access"},
    "store_bits": {"access"},
    "stores": {"access"},
    "shuffles": {"conversion", "reduction", "access"},
}


def sketch(module: str, follows: str) -> Sketch:
    layouts = {
        alias: " ".join([kind, *LAYOUT_FIELDS.findall(fields)])
        for alias, kind, fields in ALIAS.findall(module)
        if "shared" not in kind
    }
    found: Sketch = Counter()
    for line in module.splitlines():
        op = OP.search(line.partition(" loc(")[0])
        if op and op.lastgroup in CAUSES[follows]:
            spelled = {layouts.get(alias, "") for alias in re.findall(r"#\w+", line)}
            shape = max(SHAPE.findall(line), key=lambda each: (len(each), each), default="")
            found[" ".join([op[0], shape, *sorted(filter(None, spelled))])] += 1
    return found


def divergence(base: Sequence[str], head: Sequence[str], follows: str) -> int | None:
    """The first of the cuts from which the sides' modules differ to the end, if they do."""
    sketches = {module: sketch(module, follows) for module in {*base, *head}}
    first = None
    for at in reversed(range(len(base))):
        if sketches[base[at]] == sketches[head[at]]:
            break
        first = at
    return first
