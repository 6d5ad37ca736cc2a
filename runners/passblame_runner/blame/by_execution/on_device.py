"""Finds the cause when the GPU disagrees with the source, by replaying other builds."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from passblame_runner import calls
from passblame_runner.blame.by_execution.compiled_kernel import Blame, CompiledKernel
from passblame_runner.blame.by_execution.lowered import lowering_of
from passblame_runner.blame.by_execution.values import blame_values, last_difference
from passblame_runner.compilers.stepped import Plan
from passblame_runner.device import DeviceError, Runnable
from passblame_runner.device.isolated_launch import Replay, replay, sanitizer_view
from passblame_runner.device.runnable import save_binary, save_call
from passblame_runner.records import Confidence, Culprit
from passblame_runner.semantics import NotJudged, Reference

REPLAYS = 8  # a cure must hold every time, since a race can be lucky
ORIGINAL, VARIANT = "original", "variant"


@dataclass(frozen=True)
class Replays:
    """One launch, saved so that any build of its kernel can be run on its inputs."""

    folder: Path
    launch: Runnable
    seconds: float
    gpu: int  # the one that the launch ran on

    def of_original(self) -> Replay:
        return replay(self.folder, ORIGINAL, REPLAYS, self.seconds, self.gpu)

    def of_variant(self, compiled: CompiledKernel, plan: Plan) -> Replay | None:
        built = compiled.variant(plan)
        if built.death:
            return None
        save_binary(self.folder, VARIANT, built.outputs["cubin"], built.metadata)
        try:
            return replay(self.folder, VARIANT, REPLAYS, self.seconds, self.gpu)
        except DeviceError:  # such as a build that needs more shared memory than there is
            return None

    def sanitizer(self, tool: str) -> str | None:
        return sanitizer_view(self.folder, ORIGINAL, tool, self.seconds, self.gpu)

    def right(self, reference: Reference, ran: Replay) -> bool:
        """Whether every run ended, and left what the source means."""
        storages = calls.storages(self.launch.call)
        left = (dict(zip(storages, memory, strict=True)) for memory in ran.results)
        return not ran.fault and not any(map(reference.compare_memory, left))


@contextmanager
def saved(launch: Runnable, seconds: float, gpu: int) -> Iterator[Replays]:
    with tempfile.TemporaryDirectory(prefix="passblame-") as name:
        save_call(Path(name), launch.call)
        save_binary(Path(name), ORIGINAL, launch.cubin, launch.metadata)
        yield Replays(Path(name), launch, seconds, gpu)


def blame_on_device(
    compiled: CompiledKernel, reference: Reference, replays: Replays
) -> Blame | None:
    """None when the result varies between replays, so that a cure would prove nothing."""

    def cures(plan: Plan) -> bool:
        ran = replays.of_variant(compiled, plan)
        return ran is not None and replays.right(reference, ran)

    try:
        modules_agree: bool | None = last_difference(compiled, reference) is None
    except NotJudged:
        modules_agree = None
    if modules_agree is False:
        blame = blame_values(compiled, reference)
        cured = blame.run is not None and any(map(cures, compiled.without(blame.run)))
        confidence = Confidence.CONFIRMED if cured else Confidence.LOCATED
        culprit = dataclasses.replace(blame.culprit, confidence=confidence)
        return dataclasses.replace(blame, culprit=culprit)

    again = replays.of_original()
    if len(again.results) + bool(again.fault) > 1 or replays.right(reference, again):
        return None
    # ptxas first: with LLVM's optimiser off, ptxas is given other code too.
    for backend, stage in (("ptxas", "cubin"), ("llvm", "llir")):
        if cures(Plan(unoptimised=backend)):
            return Blame(Culprit(backend, Confidence.CONFIRMED, stage))
    if modules_agree and (lowering := lowering_of(compiled)):
        return Blame(Culprit(lowering.run.name, Confidence.LOCATED, lowering.stage))
    return Blame(Culprit(None, Confidence.LOCATED))
