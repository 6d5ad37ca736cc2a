"""One regression in one cell, and whether a later night still shows it."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from passblame.bisection.target import Evidence, Sight, Target, look_for, not_launched
from passblame.compare import Finding, Status
from passblame.service.schedules.cell_runs import ScheduledCellRun
from passblame.spec import Phase
from passblame_runner import losses
from passblame_runner.records import PAIRING, Launch, Pace, Resources, Timed

# A number is back when this share of its loss is left. Well under half, so that noise does not
# close what is still slow.
LEFT_WHEN_FIXED = 1 / 3
MAX_SERIES = 500


@dataclass(frozen=True)
class TrackedFinding:
    schedule: int  # its subject
    cell: str
    run: int  # the first that showed it
    commit: str
    target: Target
    sight: Sight = Sight.WRONG  # or else RIGHT or ABSENT
    memory: dict[str, Any] | None = None  # for relative evidence: what it was before

    @classmethod
    def first(cls, cell_run: ScheduledCellRun, finding: Finding) -> "TrackedFinding":
        cell, run = cell_run.cell, cell_run.cell.run
        target = Target.of(finding, cell.head)
        memory = _remember(cell_run, finding, target) if target.evidence.relative else None
        return cls(run.subject_id, cell.name, run.id, run.head_commit, target, memory=memory)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "TrackedFinding":
        target, sight = Target.load(stored["target"]), Sight(stored["sight"])
        return replace(cls(**stored), target=target, sight=sight)

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def key(self) -> str:
        return f"{self.schedule}/{self.cell}"

    def after(self, cell_run: ScheduledCellRun) -> "TrackedFinding":
        """Only evidence changes it: a test that is skipped or not judged leaves it as it is."""
        memory = self.memory
        if memory is None:
            sight = look_for(self.target, cell_run.cell.head).sight
            if sight is not Sight.WRONG and (heir := self._heir(cell_run)):
                return replace(self, target=Target.of(heir, cell_run.cell.head), sight=Sight.WRONG)
        elif self.target.evidence is Evidence.ROWS:
            sight = _rows(self.target, memory["levels"], cell_run)
        elif self.target.evidence is Evidence.TIME and _calls(cell_run) is not None:
            sight, memory = _call(self.target, memory, cell_run)
        elif "ordinal" not in memory:  # a call that was not timed tonight
            sight = Sight.UNKNOWN
        else:
            sight, memory = _launch(self.target, memory, cell_run)
        told = sight in (Sight.WRONG, Sight.RIGHT, Sight.ABSENT)
        return replace(self, sight=sight if told else self.sight, memory=memory)

    def _heir(self, cell_run: ScheduledCellRun) -> Finding | None:
        """The same finding, under the names that a commit has given it since the last run."""
        old = (f for f in cell_run.findings if f.status is Status.EXISTING)
        return next((f for f in old if f.has_cause(self.target.id) and not self.target.older), None)

    def widened(self, earlier: "TrackedFinding") -> "TrackedFinding":
        """It has spread or grown while it was open. It is fixed only when the first is too."""
        if earlier.memory and self.memory and "levels" in earlier.memory:
            levels = self.memory.get("levels", {}) | earlier.memory["levels"]
            return replace(earlier, memory={"levels": levels})
        if earlier.memory or self.memory or not earlier.target.older:
            return earlier
        tests = tuple(dict.fromkeys(earlier.target.tests + self.target.tests))
        return replace(earlier, target=replace(earlier.target, tests=tests[:200]))


def _remember(cell_run: ScheduledCellRun, finding: Finding, target: Target) -> dict[str, Any]:
    if finding.call and (timing := finding.call.timed.timing):
        timed = finding.call.timed
        which = {"benched": timed.benched, "shapes": list(timed.shapes[:1])}
        return which | {"ratio": timing.ratio, "left": timing.ratio}
    if (change := finding.change) is None:
        return {
            "levels": {row.series.id: [row.base, row.head] for row in finding.rows[:MAX_SERIES]}
        }
    own = _launches(target, cell_run)
    launch = next((each for each in own if each.resources == change.after), own[0] if own else None)
    ratio = change.timing.ratio if change.timing else 1.0
    return {
        "ordinal": launch.ordinal if launch else 0,
        "before": asdict(change.before),
        "losses": change.losses,
        "ratio": ratio,
        "left": ratio,
    }


def _launches(target: Target, cell_run: ScheduledCellRun) -> list[Launch]:
    """Of the finding's first test, which its figures come from."""
    launches = cell_run.cell.head.launches
    return [e for e in launches if e.test == target.tests[0] and target.is_about(e.kernel)]


def _rows(target: Target, levels: dict[str, list[float]], cell_run: ScheduledCellRun) -> Sight:
    """A row that was timed on another GPU or in another way is another series, and says nothing."""
    now = {series.id: each.value for series, each in cell_run.numbers.items()}
    left = [
        math.log(value / before) / math.log(after / before)
        for key, (before, after) in levels.items()
        if (value := now.get(key)) and after != before
    ]
    if not left:
        still_run = any(series.name in target.tests for series in cell_run.numbers)
        return Sight.UNKNOWN if still_run or not cell_run.numbers else Sight.ABSENT
    # One row in ten may be noise.
    still = sum(share > LEFT_WHEN_FIXED for share in left)
    return Sight.WRONG if still > len(left) // 10 else Sight.RIGHT


def _calls(cell_run: ScheduledCellRun) -> tuple[Timed, ...] | None:
    profile = cell_run.comparison.profile if cell_run.comparison else None
    return profile.calls if profile else None


def _call(
    target: Target, memory: dict[str, Any], cell_run: ScheduledCellRun
) -> tuple[Sight, dict[str, Any]]:
    """Each night is timed against the one before, so the ratios multiply."""
    own = replace(target, tests=target.tests[:1]).calls_among(_calls(cell_run) or ())
    if not own:
        tests = {test.id: test for test in cell_run.cell.head.tests}
        return not_launched(target.tests[0], tests).sight, memory
    which = memory.get("benched"), memory.get("shapes")
    timing = max(own, key=lambda call: (call.benched, list(call.shapes[:1])) == which).timing
    if timing is None or not timing.ratio:
        return Sight.UNKNOWN, memory
    # The noise of the nights that changed nothing must not add up.
    left = memory["left"] * (1 if timing.pace is Pace.SAME else timing.ratio)
    back = left <= memory["ratio"] ** LEFT_WHEN_FIXED
    return Sight.RIGHT if back else Sight.WRONG, memory | {"left": left}


def _launch(
    target: Target, memory: dict[str, Any], cell_run: ScheduledCellRun
) -> tuple[Sight, dict[str, Any]]:
    launch = next((e for e in _launches(target, cell_run) if e.ordinal == memory["ordinal"]), None)
    if launch is None:
        tests = {test.id: test for test in cell_run.cell.head.tests}
        return not_launched(target.tests[0], tests).sight, memory
    if launch.resources is None:
        return Sight.UNKNOWN, memory
    if target.evidence is Evidence.RESOURCES:
        lost = {
            rule.field for rule in losses.losses(Resources(**memory["before"]), launch.resources)
        }
        return Sight.WRONG if lost & set(memory["losses"]) else Sight.RIGHT, memory
    # Each night is timed against the one before, so the ratios multiply.
    left, follow_up = memory["left"], cell_run.cell.progress.results.get(Phase.FOLLOW_UP)
    for pair in follow_up.side(PAIRING).pairs if follow_up else ():
        same = (pair.test, pair.kernel, pair.ordinal) == (
            launch.test,
            launch.kernel,
            launch.ordinal,
        )
        if same and pair.timing and 0 < pair.timing.ratio < math.inf:
            left *= pair.timing.ratio
    back = left <= memory["ratio"] ** LEFT_WHEN_FIXED or (
        launch.resources.binary == memory["before"]["binary"]
    )
    return Sight.RIGHT if back else Sight.WRONG, memory | {"left": left}
