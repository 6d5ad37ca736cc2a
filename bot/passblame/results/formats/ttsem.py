"""ttsem's verdicts: the JSONL of its pytest plugin, and the JSON of `validate`."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from passblame.results.formats.model import Rows, field, record, short
from passblame.results.formats.source import Values
from passblame.results.model import ResultsError
from passblame_runner.records import (
    Confidence,
    Culprit,
    Kind,
    Launch,
    Outcome,
    Problem,
    Test,
    Verdict,
)

_GOOD = ("match", "approx")
_BAD = {"mismatch": Kind.WRONG_VALUES, "poison": Kind.WRONG_VALUES, "error": Kind.CRASH}
_VERDICTS = (*_GOOD, "unsupported", *_BAD)
# `Before CSEPass: cse{options}`
_DUMP = re.compile(r"(?:(Before|After) )?(?:\w+: )?([^{\s]*)")


def recognises_rows(values: Values) -> bool:
    return {"nodeid", "verdict"} <= values.first.keys()


def recognises_validation(values: Values) -> bool:
    return {"program", "launches"} <= values.first.keys()


def read_rows(values: Values) -> Rows:
    tests: dict[str, None] = {}
    for where, row in values.items:
        test = short(field(row, "nodeid", str, where, needed=True))
        kernel, stage = short(field(row, "fn", str, where)), short(field(row, "stage", str, where))
        tests[test] = None
        # A row's key has its stage, and launches match only if their `shapes` agree.
        yield _launch(row, where, test, kernel, field(row, "launch", int, where), stage)
    yield from (record(Test, id=test, outcome=Outcome.PASSED) for test in tests)


def read_validation(values: Values) -> Rows:
    for where, document in values.items:
        program = short(field(document, "program", str, where, needed=True))
        ordinals: Counter[str] = Counter()
        for index, launch in enumerate(field(document, "launches", list, where, needed=True)):
            at = f"launches[{index}]"
            kernel = short(field(launch, "fn_name", str, at) or field(launch, "kernel", str, at))
            passes = field(launch, "passes", list, at)
            verdicts = [_verdict(each, f"{at}.passes[{i}]") for i, each in enumerate(passes)]
            shown, culprit = _decisive(passes, verdicts, at)
            found = _launch(shown, at, program, kernel, ordinals[kernel], "")
            yield replace(
                found, problems=tuple(replace(p, culprit=culprit) for p in found.problems)
            )
            ordinals[kernel] += 1
        yield Test(program, Outcome.PASSED)


def _decisive(passes: list[Any], verdicts: list[str], at: str) -> tuple[Any, Culprit | None]:
    """The module that speaks for the launch, and the pass that made it if it is bad."""
    judged = [index for index, verdict in enumerate(verdicts) if verdict != "unsupported"]
    bad = [index for index in judged if verdicts[index] in _BAD]
    if not judged:
        return (passes[0] if passes else {"verdict": "unsupported"}), None
    if not bad:
        return passes[judged[-1]], None
    # Values can go wrong, right and wrong again: take the last stretch.
    good = max(
        (index for index in judged if index < bad[-1] and verdicts[index] in _GOOD), default=-1
    )
    first = min(index for index in bad if index > good)
    if good < 0 or verdicts[first] == "error":
        return passes[first], None
    dumps = [_DUMP.match(field(each, "pass_name", str, at)) for each in passes[good : first + 1]]
    # A module dumped before a pass is the output of the one ahead of it.
    makers = dumps[:-1] if dumps[-1] and dumps[-1][1] == "Before" else dumps[1:]
    names = tuple(dict.fromkeys(short(dump[2]) for dump in makers if dump))
    if len(names) == 1:
        return passes[first], Culprit(names[0] or None, Confidence.LOCATED)
    return passes[first], Culprit(None, Confidence.LOCATED, candidates=names)


def _verdict(row: Any, where: str) -> str:
    verdict = field(row, "verdict", str, where, needed=True).lower()
    if verdict not in _VERDICTS:
        known = ", ".join(_VERDICTS)
        raise ResultsError(f"{where}: the verdict {verdict!r:.40} is not one of {known}")
    return verdict


def _launch(row: Any, where: str, test: str, kernel: str, ordinal: int, stage: str) -> Launch:
    verdict, kernel, shapes = _verdict(row, where), kernel or "unnamed", (stage,) if stage else ()
    if not 0 <= ordinal < 1 << 63:
        raise ResultsError(f"{where}: `launch` is out of range")
    if verdict in _GOOD:
        return record(
            Launch, test=test, kernel=kernel, ordinal=ordinal, verdict=Verdict.AGREES, shapes=shapes
        )
    said = field(row, "message", str, where).strip().partition("\n")[0][:300]
    if verdict == "unsupported":
        ops = tuple(short(str(op)) for op in field(row, "unsupported", list, where)[:50])
        reason = said or "ttsem does not support it"
        return Launch(
            test, kernel, ordinal, Verdict.NOT_JUDGED, shapes=shapes, reason=reason, unsupported=ops
        )
    count = field(row, "n_diff", int, where)
    parts = [f"ttsem's verdict{f' on {stage}' if stage else ''} is {verdict}"]
    parts += [f"{count:,} of the values differ"] if count > 0 else []
    message = ": ".join([*parts, *filter(None, [said])])
    problem = Problem(_BAD[verdict], message, fault="error" if verdict == "error" else None)
    return Launch(test, kernel, ordinal, Verdict.FAULTY, shapes=shapes, problems=(problem,))
