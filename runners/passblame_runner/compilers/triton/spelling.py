"""Respells an older release's module for a newer one, where only the notation has changed."""

import re

RESPELLINGS = (
    # 3.6: a slice of a buffer no longer names the whole buffer's shape.
    (re.compile(r"(<(\d[\dx]*)x[^<>]*#smem[^<>]*?), (?:\d+x\2|\d+)>"), r"\1>"),
    # 3.8: a descriptor's type no longer wraps a tensor's.
    (re.compile(r"!tt\.tensordesc<tensor<([^<>]*)>>"), r"!tt.tensordesc<\1>"),
)


def respellings(module: str) -> list[str]:
    """The module as it is, then with each choice of these changes. The reader takes one at most."""
    spellings = [module]
    for pattern, replacement in RESPELLINGS:
        spellings += [pattern.sub(replacement, each) for each in spellings if pattern.search(each)]
    return spellings
