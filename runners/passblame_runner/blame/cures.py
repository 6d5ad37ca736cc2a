"""Finds the faults behind a failed test, by changing what they leave undefined until it passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from passblame_runner.semantics.fills import Fill, Place


@dataclass(frozen=True)
class Suspect:
    kernel: str
    place: Place
    fillable: bool = field(compare=False)  # else only the source's values can take its effect away
    certain: bool = field(compare=False)


# The suspects' kernels give the source's values, with these fills where there is one.
Changes = Mapping[Suspect, Fill | None]
# Runs the test: True if it passes, False if it fails as it first did, None if neither.
Run = Callable[[Changes], bool | None]


def find_cure(suspects: Sequence[Suspect], run: Run, on_gpu: bool) -> Changes:
    """The changes that the test needs to pass, or none. `run` may give up with TimeoutError."""
    fillable = [each for each in suspects if each.fillable]
    # With no GPU, the test has had the source's values all along.
    others = [each for each in suspects if on_gpu and not each.fillable]
    attempts: list[Changes] = [dict.fromkeys(others)] if others else []
    groups = [fillable] * (len(fillable) > 1) + [[each] for each in fillable]
    attempts += [dict.fromkeys(group, fill) for group in groups for fill in Fill]
    if not attempts or run({}) is not False:
        return {}
    cure = next(filter(run, attempts), None)
    if cure is None:
        return {}
    cure = _needed(cure, run)
    # In turns, so that a test that passes by chance or by what it left behind shows nothing.
    shown = run({}) is False and run(cure) and (not on_gpu or _fills_decide(cure, run))
    return cure if shown else {}


def _needed(cure: Changes, run: Run) -> Changes:
    """Drops halves, then quarters and so on."""
    size = len(cure)
    while size > 1:
        size, order = (size + 1) // 2, list(cure)
        for start in range(0, len(order), size):
            rest = {each: cure[each] for each in cure if each not in order[start : start + size]}
            if rest and run(rest):
                cure = rest
    return cure


def _fills_decide(cure: Changes, run: Run) -> bool:
    """The executor rounds otherwise than a GPU, and that alone may be what cures the test."""
    if not any(cure.values()) or run(dict.fromkeys(cure)) is False:
        return True
    # Past a storage the source reads zeros, and a GPU whatever lies there.
    certain = all(each.certain for each in cure)
    return certain and run(dict.fromkeys(cure, Fill.HIGHEST)) is False
