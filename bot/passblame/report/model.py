"""The one report model. The comment, the check, the terminal's text and JSON are views of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from passblame.compare import Comparison, Conclusion, Finding
from passblame.compare.comparison import lacking_evidence, weight
from passblame.compare.coverage import ranked
from passblame.compare.model import Coverage
from passblame.report.summary import Summary


@dataclass(frozen=True)
class CellResult:
    """One matrix cell: finished (`comparison`), given up on (`failure`), or else pending."""

    name: str = "default"
    comparison: Comparison | None = None
    failure: str | None = None  # such as "no runner picked it up", or a `ResultsError`
    progress: str | None = None  # while pending, such as "running the tests again"
    url: str | None = None  # the job's page, where its log and artifact are
    folder: str | None = None  # the job's output folder, when the reader is on that machine
    downloads: Mapping[str, str] = field(default_factory=dict)  # artifact name -> its own URL
    follow_up_url: str | None = None  # the page of the job that timed and traced

    @property
    def pending(self) -> bool:
        return self.comparison is None and self.failure is None


@dataclass(frozen=True)
class Cause:
    """One finding across the matrix."""

    finding: Finding  # from the cell where it weighs most
    cell: CellResult
    cells: tuple[str, ...]  # every cell where it has that status
    tests: tuple[str, ...]


@dataclass(frozen=True)
class Report:
    cells: tuple[CellResult, ...]
    # The bot sets the commits: a results file is never the source of one.
    head_commit: str | None = None
    base_commit: str | None = None
    base_branch: str | None = None
    test_filter: str | None = None  # the `-k` expression of a filtered run
    cells_left_out: tuple[str, ...] = ()  # of a run that was asked for some cells only
    previous: Summary | None = None  # of the report on the last push
    url: str | None = None  # the run's page
    notes: tuple[str, ...] = ()  # anything else that the reader must know

    @property
    def pending(self) -> bool:
        return any(cell.pending for cell in self.cells)

    @cached_property
    def comparisons(self) -> tuple[Comparison, ...]:
        return tuple(cell.comparison for cell in self.cells if cell.comparison)

    @property
    def verdict(self) -> Conclusion:
        """So far: a run is not clean until every cell has finished and is."""
        verdicts = {
            cell.comparison.verdict if cell.comparison else Conclusion.INCONCLUSIVE
            for cell in self.cells
        }
        if Conclusion.REGRESSED in verdicts:
            return Conclusion.REGRESSED
        return Conclusion.CLEAN if verdicts == {Conclusion.CLEAN} else Conclusion.INCONCLUSIVE

    @property
    def needs_comment(self) -> bool:
        """Whether there is more to say than a status holds. A clean PR gets the status alone."""
        if any(cause.finding.is_open for cause in self.causes):
            return True
        if any(
            comparison.profiling.asked or comparison.lost.net for comparison in self.comparisons
        ):
            return True
        return not self.pending and self.verdict is not Conclusion.CLEAN

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        """Weightiest first, the accepted ones last."""
        groups: dict[str, list[tuple[Finding, CellResult]]] = {}
        for cell in self.cells:
            for finding in cell.comparison.findings if cell.comparison else ():
                groups.setdefault(finding.id, []).append((finding, cell))
        causes = []
        for group in groups.values():
            best, cell = min(
                group, key=lambda g: (weight(g[0])[:2], lacking_evidence(g[0].problem))
            )
            alike = [(f, c) for f, c in group if f.status is best.status]
            tests = dict.fromkeys(t for f in (best, *(f for f, _ in alike)) for t in f.tests)
            causes.append(Cause(best, cell, tuple(c.name for _, c in alike), tuple(tests)))
        return tuple(sorted(causes, key=lambda cause: weight(cause.finding)))

    @cached_property
    def coverage(self) -> Coverage:
        """Summed over the cells that finished."""
        parts = [comparison.coverage for comparison in self.comparisons]
        reasons: Counter[str] = Counter()
        unsupported: Counter[str] = Counter()
        tests: Counter[str] = Counter()
        configs: Counter[str] = Counter()
        config_reasons: Counter[str] = Counter()
        ptx_reasons: Counter[str] = Counter()
        test_reasons: Counter[str] = Counter()
        for part in parts:
            test_reasons.update(part.test_reasons)
            ptx_reasons.update(part.ptx_reasons)
            reasons.update(part.reasons)
            unsupported.update(part.unsupported)
            tests.update(part.tests)
            configs.update(part.configs)
            config_reasons.update(part.config_reasons)
        return Coverage(
            agree=sum(part.agree for part in parts),
            faulty=sum(part.faulty for part in parts),
            sampled=sum(part.sampled for part in parts),
            not_judged=sum(part.not_judged for part in parts),
            configs_left_out=sum(part.configs_left_out for part in parts),
            reasons=ranked(reasons),
            unsupported=ranked(unsupported),
            tests=dict(tests),
            configs=dict(configs),
            config_reasons=ranked(config_reasons),
            through_ptx=sum(part.through_ptx for part in parts),
            ptx_reasons=ranked(ptx_reasons),
            test_reasons=ranked(test_reasons),
            reused=sum(part.reused for part in parts),
        )

    @property
    def tests_left_out(self) -> int:
        """In the cell whose selection left out most."""
        return max((each.tests_left_out for each in self.comparisons), default=0)

    @property
    def whole(self) -> bool:
        """Whether every test ran to its end in every cell, so that an absence means something."""
        partial = self.test_filter or self.cells_left_out or self.tests_left_out
        if partial or len(self.comparisons) < len(self.cells):
            return False
        return not any(d.side == "head" for each in self.comparisons for d in each.doubts)

    def summary(self) -> Summary:
        """Store this, and hand it to the next push's report as `previous`."""
        ids = (cause.finding.id for cause in self.causes if cause.finding.status.is_open)
        return Summary.of(self.head_commit, self.verdict, ids, self.whole)
