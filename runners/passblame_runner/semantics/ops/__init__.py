"""What each op means. Importing a module here adds its ops to the table."""

from passblame_runner.semantics.ops import (  # noqa: F401
    asynchrony,
    atomics,
    casts,
    control,
    descriptors,
    dots,
    floats,
    integers,
    libdevice,
    pointers,
    ptx,
    reductions,
    shapes,
    shared,
)
from passblame_runner.semantics.ops.table import BUILDERS, is_pure

__all__ = ["BUILDERS", "is_pure"]
