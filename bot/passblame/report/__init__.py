"""One report model and its views. `docs/reference/reports.md` describes them."""

from passblame.report.model import Cause, CellResult, Report
from passblame.report.summary import Summary
from passblame.report.views import MARKER, Annotation, View, annotations, render

__all__ = [
    "MARKER",
    "Annotation",
    "Cause",
    "CellResult",
    "Report",
    "Summary",
    "View",
    "annotations",
    "render",
]
