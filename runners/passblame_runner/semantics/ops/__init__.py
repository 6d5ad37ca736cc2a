"""What each op means. Importing a module here adds its ops to the table."""

from passblame_runner.semantics.ops import (  # noqa: F401
    asynchrony,
    atomics,
    barriers,
    casts,
    control,
    descriptors,
    dots,
    floats,
    inline_ptx,
    integers,
    libdevice,
    partitions,
    pointers,
    reductions,
    shapes,
    shared,
    synonyms,
    tensor_memory,
    views,
)
from passblame_runner.semantics.ops.table import BUILDERS, is_pure

__all__ = ["BUILDERS", "is_pure"]
