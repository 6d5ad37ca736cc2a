"""From what a reference and an answer did, to one verdict."""

import ast
import re
from dataclasses import replace
from pathlib import Path

from passblame.judging.assumptions import Assumptions
from passblame.judging.model import Judged, Rules, Ruling
from passblame.judging.sides import Seen, Sides, has_passed
from passblame.judging.values import Header, Round
from passblame.results import Section
from passblame_runner.answers import tasks
from passblame_runner.answers.order import ANSWER_FILE, Benchmark, Mark
from passblame_runner.answers.shrinking import Plan
from passblame_runner.records import TORCH_COMPILE, Kind, Location, Outcome, Problem

AT_THE_ORIGINAL = "at the original sizes"
_OUT_OF_TIME = re.compile(r"time limit")
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad_alloc|want of memory|machine's memory|allocate memory"
)
_NOT_TRITON = re.compile(r"\b(load_inline|cpp_extension|cutlass|tilelang|cupy|numba)\b")


def judge(rules: Rules, task: str, answer: str, references: Path) -> Judged:
    benchmark = tasks.benchmark_of(task)
    assert benchmark
    sides = Sides(rules, task, answer, benchmark, references)
    return replace(_judge(sides), benchmark=benchmark.value)


def _judge(sides: Sides) -> Judged:
    try:
        compile(sides.answer, ANSWER_FILE, "exec", dont_inherit=True)
        assumed = Assumptions(sides.answer)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None)
        why = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        return Judged(Ruling.ERROR, why, location=Location(ANSWER_FILE, line) if line else None)
    blocks = assumed.blocks if sides.benchmark is Benchmark.KERNEL_BENCH else ()
    seen = sides.run(blocks)
    judged = _ruled(seen, sides)
    if judged.verdict is Ruling.VERIFIED and sides.rules.device == "cuda":
        return replace(judged, speedup=sides.speedup())
    if not (seen.plan and judged.sizes) or judged.culprit or not _may_be_of_sizes(judged):
        return judged
    original = [size.value for size in tasks.sizes_of(ast.parse(sides.task))]
    if written := assumed.written_sizes(seen.plan, original):
        seen = sides.run(blocks, written)
        again = _ruled(seen, sides)
        spelt = f"it spells out the task's sizes ({', '.join(map(str, written))})"
        if again.verdict is Ruling.VERIFIED:
            return _undecided(again, f"{spelt}, and is right only where they are kept")
        if not (seen.plan and _may_be_of_sizes(again)):
            return _undecided(judged, f"{spelt}, which are too large to run with no GPU")
        judged = again
    excuse = _counted_on(judged, assumed, seen.plan) if judged.sizes and seen.plan else None
    return _undecided(judged, excuse) if excuse else judged


def _may_be_of_sizes(judged: Judged) -> bool:
    if judged.reason.startswith(AT_THE_ORIGINAL):
        return False
    if judged.verdict is Ruling.ERROR:
        return not re.match(r"(Name|Attribute|Import|ModuleNotFound|Type)Error", judged.reason)
    if judged.verdict is Ruling.UNSAFE:
        return True
    return judged.verdict in (Ruling.WRONG, Ruling.NO_KERNEL) and judged.values == "wrong"


def _counted_on(judged: Judged, assumed: Assumptions, plan: Plan) -> str | None:
    line = judged.location.line if judged.location else 0
    if judged.verdict is Ruling.ERROR and assumed.refuses_at(line) and judged.launches == ():
        return "it refuses the smaller sizes"
    strays = (judged.fault or "").startswith("out-of-bounds") and assumed.is_unmasked(line)
    skips = judged.verdict is Ruling.WRONG and assumed.counts_whole_blocks
    if (strays or skips) and (block := assumed.lost_block(plan)):
        return f"it counts on whole blocks of {block}, which only the original sizes have"
    return None


def _undecided(judged: Judged, why: str) -> Judged:
    reason = f"{why}. At these sizes: {judged.reason}" if judged.reason else why
    return replace(judged, verdict=Ruling.NOT_JUDGED, reason=reason, values=None, fault=None)


def _ruled(seen: Seen, sides: Sides) -> Judged:
    if not has_passed(seen.reference):
        return Judged(Ruling.NOT_JUDGED, f"the reference does not run: {_trouble(seen.reference)}")
    sizes = (
        zip(tasks.sizes_of(ast.parse(sides.task)), seen.plan.values, strict=True)
        if seen.plan
        else ()
    )
    shrunk = ({"name": s.name, "original": s.value, "ran": n} for s, n in sizes if n != s.value)
    ruling = _of_the_answer(seen, sides.answer)
    if original := next((each for each in seen.rounds if each.mark == Mark.ORIGINAL), None):
        ruling = _with_the_original_sizes(_unless_near(ruling, seen), original.told, seen)
    values = {Ruling.WRONG: "wrong", Ruling.NOT_JUDGED: None, Ruling.TOO_SLOW: None}
    told = _values(seen) if ruling.culprit else values.get(ruling.verdict, _values(seen))
    if ruling.verdict is Ruling.UNSAFE and sides.rules.device == "cpu" and told == "right":
        told = None  # on a GPU, other memory lies around the tensors, and races go otherwise
    return replace(ruling, values=told, sizes=tuple(shrunk), launches=seen.answer.launches)


def _unless_near(ruling: Judged, seen: Seen) -> Judged:
    first = seen.rounds[0]
    near = first.differences and not (first.far or first.misshapen)
    if ruling.verdict is Ruling.WRONG and near and not ruling.culprit:
        return _undecided(ruling, "it is so near the tolerance that the sizes may decide")
    return ruling


def _with_the_original_sizes(ruling: Judged, told: Header, seen: Seen) -> Judged:
    """An answer can choose its path by size. What its process tells can only count against it."""
    ran = {each.kernel.rpartition(".")[2] for each in seen.answer.launches}
    if ruling.verdict not in (Ruling.VERIFIED, Ruling.NO_KERNEL):
        return ruling
    match told:
        case {"error": str(why), "line": int(line)}:
            place = Location(ANSWER_FILE, line)
            return Judged(Ruling.ERROR, f"{AT_THE_ORIGINAL}, {why:.300}", location=place)
        case {"kernels": []}:
            return Judged(
                Ruling.NO_KERNEL, ruling.reason or f"{AT_THE_ORIGINAL}, it launches no kernel"
            )
        case {"kernels": list(kernels)} if other := sorted(set(map(str, kernels)) - ran):
            return Judged(
                Ruling.NOT_JUDGED, f"only {AT_THE_ORIGINAL} does it launch {other[0]:.80}"
            )
    return ruling


def _values(seen: Seen) -> str | None:
    first = next(iter(seen.rounds), None)
    if not first or first.mark != Mark.VALUES or not has_passed(seen.answer):
        return None
    if first.misshapen or first.differences.keys() - seen.by_chance:
        return "wrong"
    return "right" if first.compared and not first.differences else None


def _of_the_answer(seen: Seen, text: str) -> Judged:
    """What its kernels do comes first: the values of one that strays or races mean nothing."""
    section = seen.answer
    problems = [each for launch in section.launches for each in launch.problems]
    if fault := next((each for each in problems if each.kind is Kind.KERNEL_FAULT), None):
        return _of_a_fault(fault, seen)
    if blamed := next((each for each in problems if each.culprit), None):
        return _of_the_compiler(blamed, _values(seen), seen)
    if not has_passed(section):
        return _of_a_failure(section)
    own = [each for each in section.launches if each.generator != TORCH_COMPILE]
    if not own and (other := _NOT_TRITON.search(text)):
        return Judged(Ruling.NOT_JUDGED, f"it uses {other[1]}, and only Triton's kernels are seen")
    if not own:
        return Judged(Ruling.NO_KERNEL, "it launches no kernel of its own")
    if unjudged := next((each for each in own if each.reason), None):
        return Judged(Ruling.NOT_JUDGED, unjudged.reason or "")
    if seen.on_cpu and _values(seen) != "right" and any(each.sampled for each in own):
        return Judged(Ruling.TOO_SLOW, "a launch is too large to be executed whole with no GPU")
    return _of_its_values(seen)


def _of_a_fault(fault: Problem, seen: Seen) -> Judged:
    theirs = {each.fault for launch in seen.reference.launches for each in launch.problems}
    shared = ". The reference has such a fault too" * (fault.fault in theirs)
    launch = next(each for each in seen.answer.launches if fault in each.problems)
    line = _line(fault) or _line(replace(fault, location=launch.location))
    return Judged(Ruling.UNSAFE, fault.message + shared, location=line, fault=fault.fault)


def _of_its_values(seen: Seen) -> Judged:
    first, *later = seen.rounds
    if first.mark != Mark.VALUES:
        return Judged(Ruling.ERROR, "it ended without giving its results")
    sure = [why for name, why in first.differences.items() if name not in seen.by_chance]
    if sure or first.misshapen:
        faults = [each for launch in seen.reference.launches for each in launch.problems]
        why = (sure or list(first.differences.values()))[0]
        if faults and not first.misshapen:
            return Judged(Ruling.NOT_JUDGED, f"{why}, but the reference {faults[0].message}")
        return Judged(Ruling.WRONG, why)
    if first.differences or not first.compared:
        what = "are random" if first.differences else "hold nothing that a kernel computes"
        return Judged(Ruling.NOT_JUDGED, f"the reference's results {what}")
    for each in later:
        if each.mark == Mark.VALUES and each.differences:
            why = next(iter(each.differences.values()))
            return Judged(Ruling.WRONG, f"with one of its autotune configs, {why}")
        if each.mark == Mark.IDLE and _is_as_good(each, first):
            why = "its results are as right when its kernels compute nothing"
            if each.told.get("is_an_input"):
                return Judged(Ruling.NOT_JUDGED, f"the task's inputs need no change, so {why}")
            return Judged(Ruling.NO_KERNEL, why)
    return Judged(Ruling.VERIFIED)


def _is_as_good(idle: Round, first: Round) -> bool:
    """The idle round has only the first trial. Where zeros pass, it must be the very same."""
    right = all(re.match(r"trial [2-9]", name) for name in idle.differences)
    return right and (not idle.faint or idle.checksums.items() <= first.checksums.items())


def _of_the_compiler(problem: Problem, values: str | None, seen: Seen) -> Judged:
    assert problem.culprit
    # With no GPU the values are the source's, so no compiler has had a part in them.
    if seen.on_cpu and values == "wrong":
        return _of_its_values(seen)
    culprit = problem.culprit
    named = {"pass": culprit.name, "stage": culprit.stage, "confidence": culprit.confidence.value}
    verdict = Ruling.ERROR if problem.kind is Kind.CRASH else Ruling.WRONG
    return Judged(verdict, problem.message, location=_line(problem), culprit=named)


def _of_a_failure(section: Section) -> Judged:
    why, test = _trouble(section), next(iter(section.tests), None)
    if not section.complete and _OUT_OF_TIME.search(why):
        return Judged(Ruling.TOO_SLOW, "it ran past its time limit")
    if _OUT_OF_MEMORY.search(why):
        return Judged(Ruling.TOO_SLOW, f"it needs more memory than it may have: {why}")
    if test and test.outcome is Outcome.FAILED:
        own = test.location and test.location.path == ANSWER_FILE
        return Judged(Ruling.ERROR, why, location=test.location if own else None)
    return Judged(Ruling.NOT_JUDGED, why)


def _trouble(section: Section) -> str:
    if not section.complete:
        return (section.end and section.end.error) or section.damage or "it left no results"
    return next((test.message for test in section.tests), "it did not start")


def _line(problem: Problem) -> Location | None:
    """The innermost that is the answer's own."""
    places = (problem.location, *reversed(problem.callers))
    return next((each for each in places if each and each.path == ANSWER_FILE), None)
