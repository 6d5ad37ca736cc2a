"""One finding for each way to be wrong, on each basis that it can have."""

from dataclasses import replace

from passblame.compare import Basis, Finding
from passblame.compare.identity import finding_id
from passblame.compare.lost import GONE
from passblame.compare.model import Change, Retried, SlowerCall, Tally
from passblame.compare.shifts import Loss, Shift
from passblame.history import Series
from passblame_runner.records import (
    Attribution,
    Better,
    Confidence,
    Culprit,
    Kind,
    Location,
    Owner,
    Problem,
)
from tests.pairing import samples as pairing
from tests.results import samples

OF_LAUNCHES = (
    *(Basis.RIGHT_ON_BASE, Basis.ADDED, Basis.NO_BASE, Basis.BASE_NOT_JUDGED),
    *(Basis.HEAD_NOT_JUDGED, Basis.WRONG_ON_BASE, Basis.RIGHT_ON_HEAD, Basis.GONE),
)
OF_TESTS = (*OF_LAUNCHES, Basis.OTHER_FAILURE, Basis.OTHER_VALUES, Basis.WORSE_FAILURE)
OF_ROWS = (Basis.PAIRED, Basis.NOMINATED, Basis.DRIFTED, Basis.DRIFTED_ON_BASE)
ROW = "rope, T=4096"


def findings(kernel, word=""):
    """By name, each with what every full view must say of it. `word` goes into its texts."""

    def finding(problem, basis=Basis.RIGHT_ON_BASE, **fields):
        usual = {"kernel": f"kernels.{kernel}", "tests": (samples.TEST + word,), "launches": 1}
        usual |= {"location": Location("kernels.py", 20)}
        id = finding_id(problem.kind, "a name", "a fault")
        return Finding(id=id, basis=basis, problem=problem, **usual | fields)

    parts = (_of_launches, _failures, _costs, _rows, _losses)
    return {name: rest for part in parts for name, *rest in part(finding, word)}


def _of_launches(finding, word):
    for basis in OF_LAUNCHES:
        wrong = samples.miscompile(samples.PASS + word, reproducer=samples.reproducer())
        yield f"miscompile, {basis}", finding(wrong, basis), samples.PASS
    unnamed = replace(wrong, culprit=Culprit(None, Confidence.LOCATED, candidates=("a", "b")))
    yield "miscompile of no pass", finding(unnamed), "may be at fault"
    yield "crash", finding(samples.crash(died_in="llvm" + word)), "The compile dies later"
    yield "crash as it runs", finding(replace(samples.crash(), fault="at-run-time")), "at run time"
    yield "fault", finding(samples.fault(argument="bias" + word)), "28 elements past"
    grown = finding(samples.fault(), Basis.WORSE_FAILURE, on_base="reads 1 element" + word)
    yield "worse fault", grown, "reads 1 element"
    other = finding(samples.fault(), Basis.OTHER_CONFIG, configs=("BLOCK=256" + word,))
    yield "fault of another config", other, "BLOCK=256"
    yield "accepted", finding(samples.fault(), accepted="meant so" + word), "meant so"
    yield "not blocking", finding(samples.fault(), blocking=False), "not blocking"


def _failures(finding, word):
    problem = Problem(Kind.TEST_FAILURE, "KeyError" + word, log="E" + word)
    for basis in OF_TESTS:
        failure = finding(problem, basis, kernel=None, on_base="TypeError" + word)
        yield f"failure, {basis}", failure, "test_no_events"
    retries = {
        "failed 5 of 6 times": (Basis.RETRY_UNSURE, Retried(Tally(1, 5), Tally(6, 0))),
        "failed 0 of 6 times": (Basis.RETRY_UNSURE, Retried(Tally(6, 0), Tally(6, 0))),
        "far less often": (Basis.WORSE_FAILURE, Retried(Tally(9, 90), Tally(97, 2))),
        "failed 2 of 6 times": (Basis.BOTH_OUTCOMES, Retried(Tally(4, 2), Tally(3, 3))),
        "fails again in the whole run": (Basis.RIGHT_ON_BASE, Retried(in_order=True)),
        "test_first": (Basis.RIGHT_ON_BASE, Retried(in_order=True, needs=("test_first" + word,))),
        "no time": (Basis.RIGHT_ON_BASE, Retried(trouble="no time" + word)),
    }
    for said, (basis, retried) in retries.items():
        yield f"retried, {said}", finding(problem, basis, kernel=None, retried=retried), said


def _costs(finding, word):
    spilling = pairing.changed(registers=255, spilled=96)
    for owner in Owner:
        by = pairing.by_pass() if owner is Owner.COMPILER else Attribution(owner, reason="x" + word)
        change = Change(pairing.USUAL, spilling, ("spilled",), by, pairing.timing(1.124))
        basis = Basis.RETUNED if owner is Owner.AUTOTUNER else Basis.RIGHT_ON_BASE
        slower = finding(Problem(Kind.SLOWDOWN, "", by.culprit), basis, change=change)
        yield f"slower, {owner}", slower, "12.4% slower"
    parts = pairing.part("aten::to" + word, 0, 9.92), pairing.part(formerly="old" + word)
    call = pairing.call(*parts, function="pool" + word, formerly=("a" + word,), benched=True)
    call, problem = replace(call, shapes=("f" + word,)), Problem(Kind.SLOWDOWN, "")
    for owner in (Owner.PR, Owner.UNKNOWN):
        slower = finding(problem, kernel=None, call=SlowerCall(call, Attribution(owner)))
        yield f"slower call, {owner}", slower, "is added, for 9.9 µs"
    edited = SlowerCall(call, Attribution(Owner.UNKNOWN))
    slower = finding(problem, Basis.OTHER_ARGUMENTS, kernel=None, call=edited)
    yield "slower call of an edited test", slower, "passes other arguments"
    call = SlowerCall(replace(call, parts=(pairing.part(head=89.92), parts[0])), change.attribution)
    yield "slower kernel of a call", finding(problem, change=change, call=call), "spills 0 → 96"
    change = replace(change, timing=None)
    yield "spills", finding(Problem(Kind.RESOURCES, ""), change=change), "Register spills"
    too_large = Problem(Kind.RESOURCES, "needs 300 KB of shared memory" + word)
    change = replace(change, after=pairing.changed(blocks=0), losses=("shared",))
    yield "too large", finding(too_large, change=change), "no longer fits"


def _rows(finding, word):
    for kind, unit in ((Kind.SLOWDOWN, "s"), (Kind.RESOURCES, "B")):
        for basis in OF_ROWS:
            series, rounds = Series(ROW + word, "H100", "", unit), 6 * (basis is Basis.PAIRED)
            shift = Shift(series, series.name, Better.LOWER, 1.0, 1.5, 0.08, 12, rounds)
            own = {"kernel": "rope" + word, "tests": (shift.name,), "location": None}
            rows = finding(Problem(kind, ""), basis, rows=(shift,), **own)
            yield f"{kind} of rows, {basis}", rows, "in 1 row"


def _losses(finding, word):
    def lost(how, **fields):
        return finding(Problem(Kind.LOST_COVERAGE, "why" + word, fault=how), Basis.LOST, **fields)

    tests = tuple(f"{samples.TEST}[{n}]{word}" for n in range(3))
    for how in ("skipped", "deselected", "not-judged", *GONE):
        own = {} if how == "untested-kernel" else {"kernel": None}
        yield f"lost, {how}", lost(how, tests=tests, location=None, **own), "test_no_events"
    yield "lost launch", lost("launch-not-judged"), "is no longer judged"
    configs = ("BLOCK=64" + word, "BLOCK=128", "BLOCK=256")
    yield "lost config", lost("config-not-judged", configs=configs), "3 autotune configs of"
    for how in Loss:
        rows = (ROW + word, "rope, T=8192")
        yield f"lost, {how}", lost(how.value, kernel="rope", tests=rows, location=None), ROW
