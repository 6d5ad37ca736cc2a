"""Which job comes next in a run, and the comparison so far. Pure."""

from passblame.phases.driver import comparison, next_job
from passblame.phases.model import Planned, Progress, Retry, Rules, StoredBase

__all__ = ["Planned", "Progress", "Retry", "Rules", "StoredBase", "comparison", "next_job"]
