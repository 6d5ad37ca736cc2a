"""From the records of two sides to findings. Pure functions: `docs/reports.md` gives the rules."""

from passblame.compare.comparison import compare
from passblame.compare.identity import FINDING_ID, finding_id
from passblame.compare.model import Basis, Comparison, Conclusion, Finding, Status, Wishes

__all__ = [
    "FINDING_ID",
    "Basis",
    "Comparison",
    "Conclusion",
    "Finding",
    "Status",
    "Wishes",
    "compare",
    "finding_id",
]
