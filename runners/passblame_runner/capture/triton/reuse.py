"""What base has shown of compiles and launches, so that head need not show it again.

Only what had no problem is kept, under a digest of all that decides it.
"""

import dataclasses
import hashlib

from passblame_runner.blame.by_execution.judge import Judgement, own_faults
from passblame_runner.capture.triton.kernels import Compiled
from passblame_runner.decode import Decoder
from passblame_runner.recording.evidence import Evidence
from passblame_runner.records import Build, Depth, Resources
from passblame_runner.semantics import Call, Descriptor, Tensor, execute


@dataclasses.dataclass
class Reuse:
    evidence: Evidence
    noted: set[str] = dataclasses.field(default_factory=set)  # compiles, here or in a fork

    def note_compile(self, compiled: Compiled) -> None:
        """It compiles it, if that is still to do."""
        if compiled.kernel.compilation.death or not self.evidence.is_kept:
            return
        if compiled.key in self.noted:
            return
        self.noted.add(compiled.key)
        if compiled.measured and (key := compiled.pipeline.portable_key) and compiled.fits():
            build = compiled.build(None)
            told = build and dataclasses.asdict(build) | {"modules": None}
            self.evidence.keep(key, (vars(compiled.measured), told))

    def resources(self, compiled: Compiled) -> Resources | None:
        """If base has shown that it compiles and fits."""
        known = self.evidence.is_given and self.evidence.given(compiled.pipeline.portable_key)
        return Resources(**known[0]) if known else None

    def key_of_build(self, compiled: Compiled) -> str:
        return (self.evidence.in_use and compiled.pipeline.portable_key) or compiled.key

    def build(self, key: str, compiled: Compiled | None = None) -> Build | None:
        """A portable key starts with a digest of its compiler."""
        if known := self.evidence.is_given and self.evidence.given(key):
            given: Build | None = known[1] and Decoder().check_for(Build)(known[1])
            return given
        return compiled.build(key[:16] if key != compiled.key else None) if compiled else None

    def key_of(self, compiled: Compiled, call: Call) -> str | None:
        if not self.evidence.in_use or (build := compiled.pipeline.portable_key) is None:
            return None
        return self.evidence.key(build, inputs_of(call))

    def note_launch(self, key: str | None, judgement: Judgement) -> None:
        if key and not (judgement.problems or judgement.reason or judgement.reaches_further):
            # The fault checks give a failed test its suspects, and decide a large launch's sample.
            checked = bool(judgement.suspects) or not judgement.whole
            shown = judgement.ptx_instances, judgement.fragile, judgement.sampled, checked
            self.evidence.keep(key, shown)

    def launch(self, key: str | None, compiled: Compiled, call: Call) -> Judgement | None:
        """Gives the test its values, if base has shown the rest."""
        if not (shown := self.evidence.given(key)):
            return None
        instances, fragile, sampled, checked = shown
        program = compiled.source.program(compiled.pipeline.source)
        execution = execute(program, call, check_faults=checked)
        execution.commit()
        return dataclasses.replace(
            own_faults(execution) if checked else Judgement(whole=not execution.sampled),
            depth=Depth.PTX,
            ptx_instances=instances,
            fragile=fragile,
            sampled=sampled,
            reused=True,
        )


def inputs_of(call: Call) -> str:
    """Every byte that the arguments reach, floats too, and which of them share their memory."""
    digest = hashlib.sha256(repr(call.grid).encode())
    storages: dict[int, int] = {}
    for argument in call.arguments:
        if isinstance(argument, Descriptor):
            digest.update(repr({**vars(argument), "base": None}).encode())
            argument = argument.base
        if not isinstance(argument, Tensor):
            digest.update(repr((argument,)).encode())
            continue
        storage, known = argument.storage, len(storages)
        alias = storages.setdefault(id(storage), known)
        about = {**vars(argument), "storage": (alias, storage.data.size, storage.fresh)}
        digest.update(repr(about).encode())
        if alias == known:
            digest.update(storage.data.data)
    return digest.hexdigest()
