"""Other values for the lanes that a fault leaves undefined, to see whether they matter."""

import math
from collections.abc import Mapping
from enum import Enum

import numpy as np

from passblame_runner.records import Location
from passblame_runner.semantics.formats import Array, Format


class Fill(Enum):
    """What reductions start from, and so what a missing `other` usually should have been."""

    LOWEST = -math.inf
    HIGHEST = math.inf
    ONE = 1.0
    ZERO = 0.0
    MINUS_ONE = -1.0  # also the highest unsigned integer

    def as_(self, format: Format) -> Array:
        """One element: the nearest that the type holds."""
        if format.is_float:
            most = math.inf if format.specials == "ieee" else format.largest
            return np.array([min(max(self.value, -most), most)], format.dtype)
        if format.bits == 1:
            return np.array([self.value > 0])
        limits = np.iinfo(format.dtype)
        return np.array([min(max(self.value, limits.min), limits.max)], format.dtype)


# A fault's kind, line, argument and callers: the same in every build and launch of its kernel.
Place = tuple[str | None, Location | None, str | None, tuple[Location, ...]]
Fills = Mapping[Place, Fill]
