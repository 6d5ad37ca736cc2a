"""Which passes the tests woke, and where two compilers part on the same kernels."""

import base64
import json
import lzma
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from passblame.compare.model import Binaries, Parting, Woken
from passblame.results import Section
from passblame_runner.artifacts import head as capped
from passblame_runner.irdiff import ir_diff
from passblame_runner.records import BACKENDS, Build, Edit, Launch

FRONTEND = "frontend"
MAX_PASSES, MAX_DIFFS = 2000, 20
MAX_MODULES_BYTES = 8 << 20
MAX_DIFF_LINES = 20_000  # of either module
_UNKNOWN = "?"


class _Run(NamedTuple):
    name: str
    occurrence: int
    output: str


def builds_of(side: Section) -> Iterator[tuple[Launch, Build]]:
    """Each distinct one, with its first launch. A launch of TVM's is itself a compile."""
    seen = set()
    for launch in side.launches:
        builds = launch.builds
        if launch.stages:
            asked = f"{launch.test} {launch.kernel} {launch.ordinal}"
            builds = (Build(asked, launch.inputs or _UNKNOWN, launch.stages),)
        for build in builds:
            source = build.id if build.source == _UNKNOWN else build.source
            if (key := (source, build.stages)) not in seen:
                seen.add(key)
                yield launch, build


def woken(side: Section) -> dict[str, Woken]:
    """In the pipeline's order."""
    counts: Counter[str] = Counter()
    tests: dict[str, str] = {}
    for launch, build in builds_of(side):
        changed: dict[str, bool] = {}
        for stage in (each for each in build.stages if each.name != BACKENDS):
            for name, output in zip(stage.passes, stage.outputs, strict=False):
                changed[name] = changed.get(name, False) or bool(output)
        counts.update(changed)
        tests = {name: launch.test for name in changed if changed[name]} | tests
    return {name: Woken(int(counts[name]), tests.get(name)) for name in list(counts)[:MAX_PASSES]}


def binaries(base: Section, head: Section, other_release: bool) -> Binaries | None:
    """None if nothing shows that the compilers differ."""
    before = {build.id: build for _, build in reversed(list(builds_of(base)))}
    after = {build.id: (launch, build) for launch, build in reversed(list(builds_of(head)))}
    pairs = [(before[id], *after[id]) for id in reversed(after) if id in before]
    groups: dict[tuple[str, Edit], list[tuple[Build, Launch, Build]]] = {}
    differ, compared = other_release, 0
    for old, launch, new in pairs:
        differ |= bool(old.compiler and new.compiler and old.compiler != new.compiler)
        ends = _last(old), _last(new)
        # Only its source tells that a compile of TVM's is of the same program.
        if _UNKNOWN in ends or (launch.stages and old.source != new.source and not differ):
            continue
        compared += 1
        if ends[0] != ends[1]:
            groups.setdefault(_parting(old, new)[:2], []).append((old, launch, new))
    if not (differ and compared):
        return None
    ranked = sorted(groups.items(), key=lambda item: -len(item[1]))[:MAX_PASSES]
    partings = (_example(*key, own, at < MAX_DIFFS) for at, (key, own) in enumerate(ranked))
    return Binaries(compared, tuple(partings))


def _runs(build: Build) -> list[_Run]:
    seen: Counter[str] = Counter()
    runs = [_Run(FRONTEND, 0, build.source)]
    for stage in build.stages:
        for name, output in zip(stage.passes, stage.outputs, strict=False):
            runs.append(_Run(name, seen[name], output))
            seen[name] += 1
    return runs


def _last(build: Build) -> str:
    outputs = (output for stage in reversed(build.stages) for output in reversed(stage.outputs))
    return next(filter(None, outputs), build.source)


def _parting(old: Build, new: Build) -> tuple[str, Edit, str, str]:
    """The first pass after the last module that both have, and each side's module after it."""
    base, head = _runs(old), _runs(new)
    theirs = {run.output: at for at, run in enumerate(base) if run.output not in ("", _UNKNOWN)}
    shared = [(theirs[run.output], at) for at, run in enumerate(head) if run.output in theirs]
    if not shared:
        return FRONTEND, Edit.CHANGED, old.source, new.source
    i, j = shared[-1]
    common = head[j].output
    first, second = (
        next((run for run in runs[at + 1 :] if run.output), None)
        for runs, at in ((base, i), (head, j))
    )
    counts = [Counter(run.name for run in runs) for runs in (base, head)]
    if first and second and first.name == second.name:
        return first.name, Edit.CHANGED, first.output, second.output
    if first and counts[1][first.name] < counts[0][first.name]:
        return first.name, Edit.DROPPED, first.output, common
    if second and counts[0][second.name] < counts[1][second.name]:
        return second.name, Edit.ADDED, common, second.output
    order = {run[:2]: at for at, run in enumerate(base)}
    if first and not (second and i < order.get(second[:2], -1) < order[first[:2]]):
        return first.name, Edit.CHANGED, first.output, common
    assert second
    return second.name, Edit.CHANGED, common, second.output


def _example(
    name: str, edit: Edit, group: list[tuple[Build, Launch, Build]], with_diff: bool
) -> Parting:
    """The smallest kernel whose modules both sides have kept."""
    kept = [each for each in group if each[0].modules and each[2].modules]
    old, launch, new = min(kept, key=lambda each: len(each[2].modules or ""), default=group[0])
    diff = None
    if kept and with_diff:
        modules = _modules(old), _modules(new)
        *_, before, after = _parting(old, new)
        for digests in ((before, after), (_ptx(old), _ptx(new))):
            texts = [own.get(digest) for own, digest in zip(modules, digests, strict=True)]
            if not diff and texts[0] and texts[1]:
                diff = capped(ir_diff(texts[0], texts[1]))
    return Parting(name, edit, len(group), launch.kernel, launch.test, diff or None)


def _ptx(build: Build) -> str:
    return next((run.output for run in _runs(build) if run.name == "llvm"), "")


def _modules(build: Build) -> dict[str, str]:
    try:
        unpacker = lzma.LZMADecompressor(memlimit=8 * MAX_MODULES_BYTES)
        text = unpacker.decompress(base64.b64decode(build.modules or ""), MAX_MODULES_BYTES)
        modules = json.loads(text).items()
        return {key: each for key, each in modules if each.count("\n") <= MAX_DIFF_LINES}
    except (ValueError, lzma.LZMAError, AttributeError, TypeError, RecursionError):
        return {}
