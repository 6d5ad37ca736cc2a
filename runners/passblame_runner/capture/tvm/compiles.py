"""Words a test's compiles as launch records."""

import dataclasses
import itertools
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from passblame_runner.compilers.observed import NO_DIGEST, Compile, Role
from passblame_runner.compilers.tvm.resources import Measured, measured
from passblame_runner.recording.recorder import Recorder
from passblame_runner.records import Launch, Problem, Stage, Verdict


@dataclass(frozen=True)
class Compiles:
    arch: str
    recorder: Recorder
    on_note: Callable[[str], None]

    def launches(
        self,
        test: str,
        compiles: Sequence[Compile],
        reason: str | None,
        blamed: Mapping[int, Problem] | None = None,
    ) -> list[Launch]:
        """`reason` is why the test does not vouch for them, if it does not."""
        any_built = any(compile.built for compile in compiles)
        ordinals: Counter[str] = Counter()
        launches = []
        for at, compile in enumerate(compiles):
            problem = (blamed or {}).get(at)
            # Passes that were run by hand after the last build are the test's own business.
            if any_built and not (compile.built or compile.error or problem):
                continue
            found = self._measured(compile)
            problems = (*filter(None, [problem]), *found.problems)
            verdict = Verdict.NOT_JUDGED if reason else Verdict.AGREES
            launches.append(
                Launch(
                    test=test,
                    kernel=compile.kernel,
                    ordinal=ordinals[compile.kernel],
                    verdict=Verdict.FAULTY if problems else verdict,
                    location=self.recorder.relative(compile.location),
                    reason=None if problem else reason,
                    problems=tuple(
                        dataclasses.replace(each, location=self.recorder.relative(each.location))
                        for each in problems
                    ),
                    seconds=round(compile.seconds, 4),
                    resources=found.resources,
                    inputs=None if compile.source == NO_DIGEST else compile.source,
                    stages=_stages(compile),
                    body=self.recorder.body(compile.location),
                )
            )
            ordinals[compile.kernel] += 1
        return launches

    def _measured(self, compile: Compile) -> Measured:
        try:
            found = measured(compile, self.arch)
        except Exception:  # our own fault must never read as the test's
            traceback.print_exc()
            found = Measured(note="The resources of some CUDA code could not be read.")
        if found.note:
            self.on_note(found.note)
        return found


def _stages(compile: Compile) -> tuple[Stage, ...]:
    steps = (step for step in (*compile.steps, *compile.open) if step.role is not Role.FRAME)
    stages = []
    for (name, flags), group in itertools.groupby(steps, lambda step: (step.stage, step.flags)):
        passes, outputs = zip(*((step.name, step.output) for step in group), strict=True)
        stages.append(Stage(name, flags, passes, outputs))
    return tuple(stages) or (Stage("tir", "", (), ()),)
