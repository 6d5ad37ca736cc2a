"""Where a generated kernel comes from, so that its faults are told in the user's terms."""

import ast
import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from passblame_runner import sites
from passblame_runner.records import TORCH_COMPILE, Generated, Kind, Location, Problem, Site

LINES_AROUND, LINE_CHARACTERS = 12, 200
# Torch leaves open which of two values for one index these keep, in eager code too.
_SCATTERS = re.compile(r"aten\.(_unsafe_)?(index_put|index_copy|scatter|put|max_unpool\dd)_?")
_TWO_WRITES = re.compile(r"\bwrites\b.*\bwrites (another value|it)\b")


@dataclass(frozen=True)
class Generation:
    by: str
    source: str  # of the kernel, from its `def`
    definition: Location  # of that line, in the generated file
    origin: Location | None = None  # the user's line that the kernel as a whole stands for
    origins: Mapping[int, Location] = field(default_factory=dict)  # of its lines, from 0
    operators: tuple[str, ...] = ()

    @cached_property
    def body(self) -> str | None:
        """None where the user's function is the kernel, and the checkout lists it as one."""
        if self.by != TORCH_COMPILE:
            return None
        function = ast.parse(self.source).body[0]
        assert isinstance(function, ast.FunctionDef)
        return sites.body_of(function)

    def counted(self, problems: tuple[Problem, ...]) -> tuple[Problem, ...]:
        """Inductor checks an index before it reads there, and a GPU stops at that check."""
        if any(each.fault == "failed-assertion" for each in problems):
            problems = tuple(x for x in problems if not (x.fault or "").startswith("out-of-bounds"))
        return tuple(each for each in problems if not self._is_as_asked(each))

    def _is_as_asked(self, problem: Problem) -> bool:
        scatters = any(map(_SCATTERS.fullmatch, self.operators))
        return scatters and problem.fault == "race" and bool(_TWO_WRITES.search(problem.message))

    def told(self, problem: Problem) -> Problem:
        """With no name of the generator's in its site, since the next release has others."""
        lines, first = self.source.rstrip().split("\n"), self.definition.line
        places = (at for at in (*problem.callers, problem.location) if at)
        inside = (at.line - first for at in places if at.path == self.definition.path)
        at = next((each for each in inside if 0 <= each < len(lines)), None)
        shown = range(len(lines))[max((at or 0) - LINES_AROUND, 0) :][: 2 * LINES_AROUND + 1]
        code = (
            f"{'>' if n == at else ' '}{first + n:4} {lines[n]:.{LINE_CHARACTERS}}" for n in shown
        )
        return dataclasses.replace(
            problem,
            location=self.origins.get(at or 0, self.origin),
            callers=(),
            site=Site(shape=self.body or "") if problem.kind is Kind.KERNEL_FAULT else problem.site,
            generated=Generated(self.by, self.operators, "\n".join(code)),
        )
