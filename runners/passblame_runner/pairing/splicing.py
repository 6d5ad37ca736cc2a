"""Base's module, as it is after some of its passes, finished by head's compiler.

A cut is a number of links. Base has run the links before it, and head runs the rest.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from passblame_runner.compilers.resources import measure
from passblame_runner.compilers.stepped import (
    LLVM_CODEGEN,
    LLVM_OPTIMISER,
    PTXAS,
    PassRun,
    Pipeline,
    Plan,
    Step,
)
from passblame_runner.irdiff import without_locations
from passblame_runner.pairing.alignment import align
from passblame_runner.records import Resources
from passblame_runner.saved.read import Binary, SavedKernel

BACKENDS = (
    Step(LLVM_OPTIMISER, "llir", lowered=True),
    Step(LLVM_CODEGEN, "ptx", lowered=True),
    Step(PTXAS, "cubin", lowered=True),
)
VALUE = re.compile(r"%[\w.$-]+")


@dataclass(frozen=True)
class Splice:
    binary: Binary
    resources: Resources
    modules: dict[PassRun, str]  # what head made of it, after each of its MLIR passes
    # False inside the lowering, where one release lays memory out and the other would use it.
    safe: bool = True


class Splicer:
    def __init__(self, pipeline: Pipeline, base: SavedKernel, head: SavedKernel) -> None:
        """`pipeline` is head's compiler with base's options."""
        self._pipeline, self._saved = pipeline, base
        self.base, self.head = (*base.steps, *BACKENDS), (*head.steps, *BACKENDS)
        self.links = align(self.base, self.head)
        # Base's text after so many of its passes.
        self.texts = [*running(base.text("source"), base.steps), *map(base.text, ("llir", "ptx"))]
        self._reprints: dict[str, str | None] = {}

    def step(self, link: int) -> Step:
        """By the name that head has for it, if it has one."""
        base, head = self.links[link].base, self.links[link].head
        return self.head[head] if head is not None else self.base[base or 0]

    def place(self, cut: int) -> tuple[int, int]:
        """How many passes of each pipeline lie before the cut."""
        links = self.links[:cut]
        return sum(x.base is not None for x in links), sum(x.head is not None for x in links)

    def module(self, cut: int) -> str | None:
        """Base's, as head's compiler prints it. None if it cannot read it."""
        done = self.place(cut)[0]
        text = self.texts[done]
        if done > len(self._saved.steps):
            return text
        if text not in self._reprints:
            # One process reads all that the executor could, and the large later ones when asked.
            early = self.texts[: self._executable + 1] if self._saved.has_modules else []
            wanted = [each for each in dict.fromkeys([text, *early]) if each not in self._reprints]
            self._reprints |= zip(wanted, self._pipeline.reprinted(wanted), strict=True)
        return self._reprints[text]

    def splice(self, cut: int) -> Splice | None:
        """None if it does not compile. The last cut is base itself, and is not made."""
        done, skipped = self.place(cut)
        mlir = len(self._saved.steps)
        if (0 < done <= mlir and not self._saved.has_modules) or not (module := self.module(cut)):
            return None
        start = self.head[skipped].run if cut else None
        made = self._pipeline.compile(Plan(start=start, module=module, keep_modules=True))
        if made.death:
            return None
        outputs = {"ptx": module.encode(), **made.outputs}
        # Whoever lowers the module decides how it is launched.
        lowered = done > mlir or "tt.func" not in module
        metadata = self._saved.binary.metadata if lowered else made.metadata
        after = running(module, made.steps)[1:]
        return Splice(
            Binary(outputs["cubin"], metadata),
            measure(outputs, metadata, self._saved.description["arch"]),
            {step.run: text for step, text in zip(made.steps, after, strict=True)},
            safe=lowered or done <= self._executable,
        )

    def last_alike(self, cut: int, splice: Splice) -> int:
        """The last cut that would give the same splice, as head's modules are base's up to it."""
        alike, first = cut, self.place(cut)[1]
        for later in range(cut + 1, len(self.links) - len(BACKENDS) + 1):
            skipped = self.place(later)[1]
            run = self.head[skipped - 1].run
            theirs = splice.modules.get(run) if skipped > first else self.module(cut)
            if self._same(later, theirs):
                alike = later
            elif self.step(later - 1).lowered:
                break  # the pipelines seldom meet again here, and these modules are large
        return alike

    def _same(self, cut: int, theirs: str | None) -> bool:
        if not self._saved.has_modules or theirs is None:
            return False
        ours = self.module(cut)
        return ours is not None and (ours == theirs or canonical(ours) == canonical(theirs))

    @cached_property
    def _executable(self) -> int:
        return sum(not step.lowered for step in self.base)


def running(source: str, steps: Sequence[Step]) -> list[str]:
    """The module before the first step, and after each."""
    modules = [source]
    for step in steps:
        modules.append(step.module or modules[-1])
    return modules


@lru_cache(maxsize=128)
def canonical(module: str) -> str:
    """Values are named after source lines, which no later pass looks at."""
    numbers: dict[str, str] = {}
    text = without_locations(module)
    return VALUE.sub(lambda found: numbers.setdefault(found[0], f"%{len(numbers)}"), text)
