"""Where inside a kernel the time went.

`docs/internals/trace-figures.md` describes the formats and the method.
"""

from passblame_runner.traces.comparison import Change, Comparison, KernelChange, Mark, compare
from passblame_runner.traces.model import Clock, Tool, Trace, TraceError
from passblame_runner.traces.reading import read_trace
from passblame_runner.traces.statistics import summarise
from passblame_runner.traces.summary import KernelSummary, Summary, Timing

__all__ = [
    "Change",
    "Clock",
    "Comparison",
    "KernelChange",
    "KernelSummary",
    "Mark",
    "Summary",
    "Timing",
    "Tool",
    "Trace",
    "TraceError",
    "compare",
    "read_trace",
    "summarise",
]
