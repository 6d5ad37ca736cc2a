"""Respells an older release's module for a newer one, where only the notation has changed."""

import re

RESPELLINGS = (
    # 3.5: taking one buffer of several is an op of its own, and a commit names its tokens.
    (re.compile(r"ttg\.memdesc_subview (%\w+\[%\w+)(?:, %c0_i32\w*)+\]"), r"ttg.memdesc_index \1]"),
    (re.compile(r"(ttg\.async_commit_group) %"), r"\1 tokens %"),
    # 3.6: a slice of a buffer no longer names the whole buffer's shape.
    (re.compile(r"(<(\d[\dx]*)x[^<>]*#smem[^<>]*?), (?:\d+x\2|\d+)>"), r"\1>"),
    # 3.8: MLIR has one op for a block's barriers.
    (re.compile(r"nvvm\.barrier0\b"), "nvvm.barrier"),
    # 3.8: a descriptor's type no longer wraps a tensor's.
    (re.compile(r"!tt\.tensordesc<tensor<([^<>]*)>>"), r"!tt.tensordesc<\1>"),
)


def respellings(module: str) -> list[str]:
    """The module as it is, then with each choice of these changes. The reader takes one at most."""
    spellings = [module]
    for pattern, replacement in RESPELLINGS:
        spellings += [pattern.sub(replacement, each) for each in spellings if pattern.search(each)]
    return spellings
