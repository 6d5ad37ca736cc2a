"""From the records of two sides to findings.

Pure functions: `docs/reference/verdicts.md` gives the rules.
"""

from passblame.compare.comparison import compare
from passblame.compare.identity import FINDING_ID, finding_id
from passblame.compare.model import Basis, Comparison, Conclusion, Finding, Profiling, Status

__all__ = [
    "FINDING_ID",
    "Basis",
    "Comparison",
    "Conclusion",
    "Finding",
    "Profiling",
    "Status",
    "compare",
    "finding_id",
]
