"""Narrows a list of candidates to where a good base's pipeline and head's part."""

from collections.abc import Iterable
from dataclasses import replace

from passblame_runner.records import Culprit, Launch

UNKNOWN = "?"


def narrowed(culprit: Culprit, matched: Iterable[tuple[Launch | None, Launch]]) -> Culprit | None:
    """`matched` are the test's compiles on base and on head. None if that clears every pass."""
    kept: list[str] = []
    for base, head in matched:
        after = _after_parting(base, head) if base else None
        if after is None:
            return culprit
        suspects = [name for name in after if name in culprit.candidates]
        # Past the parting nothing can be compared, so only a candidate right at it stands out.
        kept += suspects[:1] if suspects[:1] == after[:1] else suspects
        if after and after[0] not in culprit.candidates:
            return replace(culprit, candidates=tuple(dict.fromkeys(kept)) or culprit.candidates)
    return replace(culprit, candidates=tuple(dict.fromkeys(kept)), parted=True) if kept else None


def _after_parting(base: Launch, head: Launch) -> list[str] | None:
    """Head's passes since its module was last one that base had too. None if there is none."""
    theirs = {base.inputs, *(output for stage in base.stages for output in stage.outputs)}
    if UNKNOWN in theirs or not head.stages:
        return None
    after: list[str] | None = [] if head.inputs and head.inputs in theirs else None
    present, lasting = None, False
    for stage in head.stages:
        # A stage may hand on only a part of its module, so that the rest stays different.
        present, lasting = stage.name, lasting or (stage.name != present and bool(after))
        for name, output in zip(stage.passes, stage.outputs, strict=False):
            if output and output in theirs and not lasting:
                after = []
            elif output and after is not None:
                after.append(name)
    # A pass that head no longer runs, or that no longer acts, leaves no module of its own.
    return after if after or _last(base) == _last(head) else None


def _last(launch: Launch) -> list[str]:
    return [output for stage in launch.stages for output in stage.outputs if output][-1:]
