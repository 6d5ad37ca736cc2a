"""Whose change a loss is and, if it is the compiler's, which pass makes it.

The search moves the cut from the source to the binary. The pass at fault is the one that ends the
loss when base runs it instead of head. It does not bisect, as a loss can come and go; it is quick
because one splice answers for every cut up to the next pass that the compilers run differently.
"""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from passblame_runner import artifacts
from passblame_runner.compilers.stepped import LLVM_OPTIMISER, PassRun, Pipeline, Plan
from passblame_runner.irdiff import ir_diff
from passblame_runner.pairing.divergence import CAUSES, divergence
from passblame_runner.pairing.measures import Measure, Reading
from passblame_runner.pairing.splicing import Splice, Splicer, running
from passblame_runner.records import Attribution, Confidence, Culprit, Edit, Owner
from passblame_runner.saved.read import SavedKernel

FRONTEND = "frontend"
# Parts of names. One pass lays out shared memory, and one chooses the instructions. The MLIR passes
# after that only tidy up and translate, and releases seldom read each other's modules among them.
ALLOCATOR, LOWERING = "allocate-shared-memory", "triton-gpu-to-llvm"


@dataclass(frozen=True)
class _Stretch:
    """Cuts that give one splice. Cut -1 is head's own compile, frontend and all."""

    first: int
    last: int
    reading: Reading
    splice: Splice | None = None


@dataclass
class Search:
    pipeline: Pipeline  # head's compiler, with base's options
    base: SavedKernel
    head: SavedKernel
    measure: Measure
    same_kernel: bool  # whether the two sides asked for the same compile
    deadline: float

    def __post_init__(self) -> None:
        self._splicer = Splicer(self.pipeline, self.base, self.head)
        self._crossed = self._stretch(0)  # base's code through head's compiler

    def attribution(self) -> Attribution:
        reading = self._crossed.reading
        if not self.same_kernel and reading is not Reading.LOST:
            if reading is Reading.UNKNOWN:
                why = "both changed, and head's compiler gave no answer for base's code"
                return Attribution(Owner.UNKNOWN, reason=why)
            return Attribution(Owner.PR if reading is Reading.KEPT else Owner.BOTH)
        windows = self._windows()
        # A splice between the two places of a pass that has moved runs it twice or never.
        lasting = [w for w in windows if not all(map(self._moved, self._suspects(*w) or [-1]))]
        windows = lasting or windows
        if len(windows) == 1:
            return self._blame(*windows[0])
        suspects = [link for window in windows for link in self._suspects(*window)]
        return self._unnamed(suspects, "the loss ends at more than one place")

    def _stretch(self, cut: int) -> _Stretch:
        splice = self._splicer.splice(cut) if time.monotonic() < self.deadline else None
        if splice is None:
            return _Stretch(cut, cut, Reading.UNKNOWN)
        last = self._splicer.last_alike(cut, splice)
        return _Stretch(cut, last, self.measure.read(splice), splice)

    @cached_property
    def _stretches(self) -> list[_Stretch]:
        end = len(self._splicer.links)
        stretches = [_Stretch(-1, -1, Reading.LOST), self._crossed]
        while (cut := stretches[-1].last + 1) < end:
            lowering = self._splicer.step(cut - 1).lowered
            if lowering and stretches[-1].reading is Reading.KEPT:
                break  # base's last TTGIR is well with head's lowering, LLVM and ptxas
            stretches.append(self._stretch(cut))
        return [*stretches, _Stretch(end, end, Reading.KEPT)]

    def _windows(self) -> list[tuple[_Stretch, _Stretch]]:
        """Each last splice that has the loss, with the next one that is free of it."""
        known = [s for s in self._stretches if s.reading in (Reading.LOST, Reading.KEPT)]
        return [
            (lost, kept)
            for lost, kept in pairwise(known)
            if lost.reading is Reading.LOST and kept.reading is Reading.KEPT
        ]

    def _suspects(self, lost: _Stretch, kept: _Stretch) -> list[int]:
        """The links between them, less those that are known to do the same on both sides."""
        inside = [each for each in self._stretches if lost.first <= each.first < kept.first]
        if len(inside) == 1:
            return [lost.last]
        return [each.last for each in inside if each.last < 0 or self._acts(each.last, lost)]

    def _acts(self, link: int, lost: _Stretch) -> bool:
        base, head = self._modules(lost)
        if link + 1 >= len(base) or not self.base.has_modules or not head:
            return True
        return base[link] != base[link + 1] or head[link] != head[link + 1]

    def _moved(self, link: int) -> bool:
        if link < 0 or None not in vars(self._splicer.links[link]).values():
            return False
        name = self._splicer.step(link).run.name
        base, head = self._splicer.base, self._splicer.head
        return sum(s.run.name == name for s in base) == sum(s.run.name == name for s in head)

    def _modules(self, lost: _Stretch) -> tuple[list[str], list[str]]:
        """At each cut among the MLIR passes: base's, and those of the splice that has the loss."""
        splicer = self._splicer
        places = [splicer.place(cut) for cut in range(len(splicer.links) + 1)]
        places = [(done, skipped) for done, skipped in places if done <= len(self.base.steps)]
        base = [splicer.texts[done] for done, _ in places]
        made = lost.splice.modules if lost.splice else self._heads_own
        first = (splicer.module(lost.first) if lost.splice else None) or self.head.text("source")
        runs = [splicer.head[skipped - 1].run if skipped else None for _, skipped in places]
        head = [made.get(run, first) if run else first for run in runs] if made else []
        return base, head

    @cached_property
    def _heads_own(self) -> dict[PassRun, str]:
        source = self.head.text("source")
        last = self.head.steps[-1].run if self.head.steps else None
        made = self.pipeline.compile(Plan(module=source, keep_modules=True, stop_after=last))
        runs = (step.run for step in made.steps)
        return {} if made.death else dict(zip(runs, running(source, made.steps)[1:], strict=True))

    def _blame(self, lost: _Stretch, kept: _Stretch) -> Attribution:
        suspects = self._suspects(lost, kept)
        if suspects == [-1]:
            return self._before_the_passes()
        if len(suspects) == 1:
            spliced = lost.last + 1 == kept.first  # the two splices differ in this pass alone
            confidence = Confidence.CONFIRMED if spliced else Confidence.LOCATED
            return self._named(suspects[0], lost, confidence)
        between = [each for each in self._stretches if lost.first < each.first < kept.first]
        if any(each.reading is Reading.PART for each in between):
            return self._unnamed(suspects, "more than one pass adds to the loss")
        if not self.base.has_modules:
            return self._unnamed(suspects, "base's modules were too large to save")
        if time.monotonic() > self.deadline:
            return self._unnamed(suspects, "the search ran out of time")
        if (link := self._divergence(lost, suspects)) is not None:
            return self._named(link, lost, Confidence.LOCATED)
        return self._unnamed(suspects, "no splice between these passes gave an answer")

    def _before_the_passes(self) -> Attribution:
        """It is the frontend only if what head's made has the loss here too."""
        own = Splicer(self.pipeline, self.head, self.head).splice(0)
        if own and self.measure.read(own) is Reading.LOST:
            return Attribution(Owner.COMPILER, Culprit(None, Confidence.CONFIRMED, FRONTEND))
        why = "the loss comes from a variable or a default option, since no module carries it"
        return Attribution(Owner.UNKNOWN, reason=why)

    def _divergence(self, lost: _Stretch, suspects: list[int]) -> int | None:
        splicer, follows = self._splicer, self.measure.follows
        names = {link: splicer.step(link).run.name for link in suspects if link >= 0}
        if lost.last < 0 or not splicer.step(lost.last).lowered:
            base, head = self._modules(lost)
            if not head or follows not in CAUSES:
                return None
            start = max(lost.last, 0)
            stop = next(c for c in range(len(base)) if splicer.step(c).lowered) + 1
            cut = divergence(base[start:stop], head[start:stop], follows)
            if cut is not None:
                return start + cut - 1 if cut and start + cut - 1 in suspects else None
        # Both sides lower alike modules. LLVM has no say in shared memory, and adds no shuffles.
        if follows not in ("shared", "shuffles") and LLVM_OPTIMISER.name in names.values():
            return None
        maker = ALLOCATOR if follows == "shared" else LOWERING
        return next((link for link, name in names.items() if maker in name), None)

    def _named(self, link: int, lost: _Stretch, confidence: Confidence) -> Attribution:
        step, sides = self._splicer.step(link), self._splicer.links[link]
        edit = Edit.CHANGED
        if None in (sides.base, sides.head) and not self._moved(link):
            edit = Edit.DROPPED if sides.head is None else Edit.ADDED
        base, head = self._modules(lost)
        diff = None
        if not step.lowered and head:
            before = self._splicer.module(link + 1) or base[link + 1]
            diff = artifacts.head(ir_diff(before, head[link + 1]))
        culprit = Culprit(step.run.name, confidence, step.stage)
        return Attribution(Owner.COMPILER, culprit, edit, diff or None)

    def _unnamed(self, suspects: list[int], why: str) -> Attribution:
        steps = [self._splicer.step(link) for link in suspects if link >= 0]
        stages = {step.stage for step in steps} | ({FRONTEND} if -1 in suspects else set())
        names = tuple(dict.fromkeys(step.run.name for step in steps))
        stage = stages.pop() if len(stages) == 1 else None
        culprit = Culprit(None, Confidence.LOCATED, stage, candidates=names)
        return Attribution(Owner.COMPILER, culprit, reason=why)
