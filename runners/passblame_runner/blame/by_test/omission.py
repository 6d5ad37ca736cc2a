"""Finds the pass behind a failing test by running the test again without each.

The test is the only oracle, and it may itself be wrong. So a pass is named only if the failure
repeats, the test passes without the pass whatever fresh memory holds, and the compiled code then
leaves other values, by more than rounding. Where the source can be executed, that has a say too.
"""

import contextlib
import itertools
import signal
from dataclasses import dataclass, replace

from passblame_runner.blame.by_test import outputs
from passblame_runner.blame.by_test.trial import Ending, Setup, Trial, Trials
from passblame_runner.compilers.observed import Omission, Role, Step
from passblame_runner.records import Confidence, Culprit, Kind, Problem, WrongValues

# Large as integers and as floats of any width, so that no tolerance hides them.
FILLS = (0x4B, 0xD3)
AT_RUN_TIME = "at-run-time"
NOT_REPEATED = "its test failed, but not in the same way when run again alone"
ANOTHER_COMPILE = "its test failed over another compile"
AS_WRITTEN = "its test failed, though the compiled code does what its source says"
OWN_FAILURE = "its test failed, and no pass is to blame"
UNEXPLAINED = "its test failed, and no pass that can be left out is to blame"


@dataclass(frozen=True)
class Answer:
    """A problem of the compiler's, or else what could not be ruled out."""

    reason: str  # why the test's compiles, or its other ones, are not judged
    problem: Problem | None = None
    at: int = -1  # which compile has the problem
    culprit: Step | None = None  # with its modules
    changes: tuple[Step, ...] = ()  # of that compile, with theirs
    suspects: Culprit | None = None


@dataclass(frozen=True)
class _Cure:
    at: int
    place: int  # among all steps
    step: Step
    values: WrongValues | None


def investigate(trials: Trials, failure: Trial) -> Answer:
    """`failure` is an ordinary trial that failed as the test did. May raise TimeoutError."""
    if failure.ending is Ending.COMPILE:
        return _broken_compile(trials, failure)
    if failure.ending is Ending.UNRELATED or not (failure.outputs or failure.ending is Ending.RUN):
        return Answer(OWN_FAILURE)
    examined = trials.run(Setup(examine=True))
    if faults := [opinion.fault for opinion in examined.opinions if opinion.fault]:
        return Answer(f"its test failed, and its source {faults[0]}")
    repeated = examined.signature == failure.signature
    if repeated and sum(opinion.agrees for opinion in examined.opinions) == len(examined.throws):
        return Answer(AS_WRITTEN)
    fills = (FILLS[0], FILLS[1], FILLS[0])
    controls = [trials.run(Setup(fill=fill)) for fill in fills]
    if any(control.signature != failure.signature for control in controls):
        # Misused memory may fail in another way once it is filled.
        if any(control.ending is Ending.PASSED for control in controls):
            return Answer(NOT_REPEATED)
        fills = (0, 0, 0)
        controls = [trials.run(Setup()) for _ in fills]
        if any(control.signature != failure.signature for control in controls):
            return Answer(NOT_REPEATED)
    search = _Search(trials, failure, controls[0], controls[2], fills[0])
    search.sweep()
    if search.cures:
        return search.named()
    if search.harmless or failure.ending is Ending.ERROR or not search.remaining:
        return Answer(OWN_FAILURE)
    steps = (step for compile in failure.compiles for step in compile.steps)
    generators = dict.fromkeys(step.name for step in steps if step.role is Role.CODEGEN)
    suspects = Culprit(None, Confidence.LOCATED, candidates=(*search.remaining, *generators))
    built = [at for at, each in enumerate(failure.compiles) if each.built]
    at = built[-1] if built else 0
    values = next((opinion.values for opinion in examined.opinions if opinion.values), None)
    if repeated and values and failure.ending is Ending.ASSERTION:
        return Answer(UNEXPLAINED, _problem(failure, suspects, values), at)
    # An operator cannot crash or leave its result unwritten, whatever a test expects of it.
    if examined.compiles and all(each.facts.get("contained") for each in examined.compiles):
        if failure.died and not failure.hung and f"signal {signal.SIGFPE} " not in failure.message:
            return Answer(UNEXPLAINED, _problem(failure, suspects), at)
        name = outputs.unwritten([control.outputs for control in controls[:2]], FILLS)
        if name and failure.ending is Ending.ASSERTION:
            message = f"`{name}` holds memory that nothing wrote"
            return Answer(UNEXPLAINED, replace(_problem(failure, suspects), message=message), at)
    return Answer(UNEXPLAINED, suspects=suspects)


def _broken_compile(trials: Trials, failure: Trial) -> Answer:
    assert failure.broken is not None
    inside = [step for step in failure.compiles[failure.broken].open if step.role is not Role.FRAME]
    if not inside:
        return Answer(OWN_FAILURE)
    # What a pass builds for its own use is its own business.
    step = [step for step in inside if step.stage == inside[0].stage][-1]
    if step.role is Role.VERIFIER and not failure.died:
        return Answer(f"its test failed, as `{step.name}` refused the program")
    if not failure.hung and trials.run(Setup()).signature != failure.signature:
        return Answer(NOT_REPEATED)
    search = _Search(trials, failure, failure, failure, 0)
    reason, at = ANOTHER_COMPILE, failure.broken
    if step.role is Role.CODEGEN:
        with contextlib.suppress(TimeoutError):
            search.sweep()
            if search.cures:
                return search.named(died_in=step.name)
        suspects = Culprit(None, Confidence.LOCATED, step.name, candidates=search.remaining)
        return Answer(reason, _problem(failure, suspects), at)
    confidence = Confidence.LOCATED
    with contextlib.suppress(TimeoutError):
        if not failure.hung and (spoiler := _spoiler(trials, at)):
            search.try_without(spoiler.family)
            if search.cures:
                return search.named(died_in=step.name)
        if search.passes(Omission(step.family)):
            confidence = Confidence.CONFIRMED
    answer = Answer(reason, _problem(failure, Culprit(step.name, confidence, step.stage)), at)
    return answer if failure.hung else search.with_modules(answer, step)


def _spoiler(trials: Trials, at: int) -> Step | None:
    """The pass since which the module has been malformed.

    That an earlier pass cures a crash is no proof by itself: it may only prepare the ground.
    """
    compiles = trials.run(Setup(examine=True)).compiles
    if at >= len(compiles) or compiles[at].facts.get("malformed"):
        return None
    since = list(itertools.takewhile(lambda s: s.malformed, [*compiles[at].changes][::-1]))
    return since[-1] if since else None


def _problem(failure: Trial, culprit: Culprit, values: WrongValues | None = None) -> Problem:
    if failure.ending in (Ending.COMPILE, Ending.RUN):
        fault = AT_RUN_TIME if failure.ending is Ending.RUN else None
        return Problem(
            Kind.CRASH,
            failure.message,
            culprit,
            fault,
            failure.location,
            log=failure.log,
            fails_test=True,
        )
    return Problem(Kind.WRONG_VALUES, failure.message, culprit, values=values, fails_test=True)


class _Search:
    def __init__(self, trials: Trials, failure: Trial, control: Trial, again: Trial, fill: int):
        self.trials, self.failure, self.fill = trials, failure, fill
        self.control, self.again = control, again
        self.changes = [
            (at, step) for at, compile in enumerate(failure.compiles) for step in compile.changes
        ]
        self.cures: list[_Cure] = []
        self.harmless = False  # a pass decides the test without changing any value
        self._cleared: set[str] = set()

    @property
    def remaining(self) -> tuple[str, ...]:
        steps = (step for _, step in self.changes if step.family not in self._cleared)
        values = self.failure.ending is Ending.ASSERTION
        return tuple(dict.fromkeys(s.name for s in steps if not (values and s.role is Role.LABEL)))

    def sweep(self) -> None:
        """From the last pass back, so that a cure found before the time is up is the latest."""
        roles = {step.family: step.role for _, step in reversed(self.changes)}
        try:
            for family, role in roles.items():
                if role is not Role.GUARD or self.failure.ending is not Ending.RUN:
                    self.try_without(family)
        except TimeoutError:
            if not self.cures:
                raise

    def passes(self, omit: Omission) -> bool:
        return self._cured(self.trials.run(Setup(omit, self.fill)))

    def named(self, died_in: str | None = None) -> Answer:
        """The latest, because earlier passes that also cure it only prepare its ground."""
        *earlier, cure = sorted(self.cures, key=lambda cure: cure.place)
        others = tuple(each.step.name for each in earlier)
        culprit = Culprit(cure.step.name, Confidence.CONFIRMED, cure.step.stage, died_in, others)
        problem = _problem(self.failure, culprit, cure.values)
        return self.with_modules(Answer(ANOTHER_COMPILE, problem, cure.at), cure.step)

    def with_modules(self, answer: Answer, culprit: Step) -> Answer:
        run = Omission(culprit.family, culprit.occurrence)
        with contextlib.suppress(TimeoutError, IndexError):
            compile = self.trials.run(Setup(fill=self.fill, show=run)).compiles[answer.at]
            steps = (*compile.steps, *compile.open)
            shown = next((s for s in steps if Omission(s.family, s.occurrence) == run), None)
            return replace(answer, culprit=shown, changes=tuple(compile.changes))
        return answer

    def try_without(self, family: str) -> None:
        omit = Omission(family)
        trial = self.trials.run(Setup(omit, self.fill))
        if not self._cured(trial):
            if self._unchanged(trial, family):
                self._cleared.add(family)
            return
        repeats = [self.trials.run(Setup(omit, fill)) for fill in (FILLS[1], 0, FILLS[0])]
        if not all(map(self._cured, repeats)):
            return
        values = None
        if self.failure.ending in (Ending.ASSERTION, Ending.ERROR):
            values = outputs.difference(trial.outputs, repeats[0].outputs, self.control.outputs)
            if values is None:
                self.harmless = True
                return
        # The failure must still be there afterwards, or something else has changed meanwhile.
        if self.trials.run(Setup(fill=self.fill)).signature == self.failure.signature:
            place = self._first_fatal(family)
            self.cures.append(_Cure(self.changes[place][0], place, self.changes[place][1], values))

    def _first_fatal(self, family: str) -> int:
        """The run of the family that, once it is let through, makes the test fail."""
        places = [place for place, (_, step) in enumerate(self.changes) if step.family == family]
        low, high = 0, len(places)
        while high - low > 1:
            middle = (low + high) // 2
            if self.passes(Omission(family, self.changes[places[middle]][1].occurrence)):
                low = middle
            else:
                high = middle
        return places[low]

    def _cured(self, trial: Trial) -> bool:
        """A test that wants an error would pass for the error that leaving a pass out causes."""
        failure = self.failure
        errors = [each.error is not None for each in failure.compiles]
        if failure.broken is not None:
            errors[failure.broken] = False
        throws = list(failure.throws)
        if failure.ending is Ending.RUN and throws:
            throws[-1] = False
        return (
            trial.ending is Ending.PASSED
            and [each.error is not None for each in trial.compiles[: len(errors)]] == errors
            and list(trial.throws[: len(throws)]) == throws
        )

    def _unchanged(self, trial: Trial, family: str) -> bool:
        """The same failure without the pass. A context can insist on a pass, though."""
        steps = (step for compile in trial.compiles for step in compile.steps)
        return (
            trial.signature == self.failure.signature
            and (self.failure.ending is not Ending.COMPILE or trial.message == self.failure.message)
            and all(step.family != family for step in steps)
            and not outputs.difference(self.control.outputs, self.again.outputs, trial.outputs)
        )
