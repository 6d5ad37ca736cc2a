"""What earlier runs say about a stored number.

Pure functions: `docs/internals/noise.md` has the method.
"""

from passblame.history.change_points import ChangePoint, change_points, drift, reset
from passblame.history.noise import threshold
from passblame.history.series import History, Series, history_of, levels, measurements

__all__ = [
    "ChangePoint",
    "History",
    "Series",
    "change_points",
    "drift",
    "history_of",
    "levels",
    "measurements",
    "reset",
    "threshold",
]
