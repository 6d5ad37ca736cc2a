"""Compiles one kernel with the real Triton, for any architecture, with no GPU."""

import base64
import contextlib
import dataclasses
import hashlib
import inspect
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.backends.compiler import GPUTarget, Language
from triton.compiler.compiler import make_backend

from passblame_runner import __version__
from passblame_runner.collector import collector_paused
from passblame_runner.compilers.stepped import (
    LLVM_CODEGEN,
    LLVM_OPTIMISER,
    PASS_SECONDS,
    PTXAS,
    Compilation,
    Death,
    PassRun,
    Plan,
    Step,
)
from passblame_runner.compilers.triton import conditions, diagnostics, files, portable, release
from passblame_runner.compilers.triton.spelling import respellings
from passblame_runner.compilers.triton.stepper import Stepper
from passblame_runner.compilers.triton.trail import Trail
from passblame_runner.processes.fork import Exit, Parent, isolated

# LLVM and ptxas take far longer on a large kernel than any MLIR pass does.
BACKEND_FACTOR = 5
BACKENDS = {"llir": "llvm", "ptx": "llvm", "cubin": "ptxas"}
# Stages that take text, so that a plan can start at them.
TEXT_STAGES = {LLVM_CODEGEN: "ptx", PTXAS: "cubin"}
SYNCHRONOUS_DOT = re.compile(r'"ttng\.tc_gen5_mma\w*"\([^()]*\) <\{(?![^{}]*is_async)')
# Making a context takes as long as a small kernel's frontend, and one keeps all that it has seen.
MODULES_PER_CONTEXT = 50
_CONTEXT: list[Any] = []  # once for each use that is left


def target_for(arch: str) -> Any:
    return GPUTarget("cuda", int(arch.removeprefix("sm_")), 32)


@dataclass
class TritonPipeline:
    """Without a `kernel` (an `ASTSource` or `IRSource`) it can only resume from a plan's module."""

    kernel: Any
    target: Any
    raw_options: dict[str, Any]
    pass_seconds: float = PASS_SECONDS
    gluon: bool = False
    given: str | None = None  # the stage whose output the source is, if it is a file of IR

    def __post_init__(self) -> None:
        self.backend = make_backend(self.target)
        if files.is_file(self.kernel):
            self.given = self.kernel.ext
            self.raw_options = {**self.raw_options, **self.kernel.parse_options()}
        self.options = self.backend.parse_options(dict(self.raw_options))
        self.gluon |= self.kernel is not None and self.kernel.language != Language.TRITON
        self.conditions = conditions.present(self.backend)
        # The frontend runs here, so that its errors reach the test as they would on a GPU.
        self._module = self._frontend() if self.kernel is not None else None
        self.source = str(self._module or "")

    @classmethod
    def resumed(cls, description: dict[str, Any]) -> "TritonPipeline":
        """The pipeline that `describe` described, with the Triton that is installed here."""
        options = {k: v for k, v in description["options"].items() if k in PORTABLE_OPTIONS}
        target = target_for(description["arch"])
        gluon, given = bool(description.get("gluon")), description.get("given")
        return cls(None, target, options, gluon=gluon, given=given)

    def describe(self) -> dict[str, Any]:
        return {
            "compiler": "triton",
            "compiler_version": release.installed() or triton.__version__,
            "arch": f"sm_{self.target.arch}",
            "gluon": self.gluon,
            "given": self.given,
            "options": {k: v for k, v in vars(self.options).items() if k in PORTABLE_OPTIONS},
        }

    def key(self) -> str:
        """Equal for two pipelines only if they give the same binary."""
        parts = (
            __version__,
            release.fingerprint(),
            self.backend.hash(),
            vars(self.options),
            self.options.hash(),  # with the content of its libraries
            self.conditions,
            self.given,
            self.source,
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @cached_property
    def portable_key(self) -> str | None:
        """As `key`, but whatever the paths and line numbers. None if that cannot be told."""
        options = vars(self.options), self.gluon, self.given
        compiler = portable.compiler_digest(self.backend.hash(), options, self.conditions)
        return compiler and compiler[:16] + portable.module_digest(self.source)[:24]

    def is_unchanged(self) -> bool:
        """Whether a compile now is the one that would have been made at first."""
        if self._module is None:
            with contextlib.suppress(Exception):
                self._module = self._frontend()
        same = str(self._module) == self.source
        return same and conditions.present(self.backend) == self.conditions

    def compile(self, plan: Plan) -> Compilation:
        ended = isolated(lambda parent: self._compile(plan, parent), self.pass_seconds)
        compilation = _read(ended)
        if compilation.death and compilation.death.run is None and plan == Plan():
            # It failed in the backend's Python, which may be the stepper's doing. Ask again.
            plain = _read(isolated(self._compile_plainly, self.pass_seconds * BACKEND_FACTOR))
            if not plain.death:
                compilation = dataclasses.replace(plain, last=plain.outputs["ttgir"].decode())
        return compilation

    def release(self) -> None:
        """Free the frontend's module, which holds megabytes. A later compile makes it again."""
        self._module = None

    def generic(self, module: str) -> str:
        parsed = self._parse(module)
        # An attribute with no dialect fails verification, and MLIR then prints the generic form.
        parsed.set_attr("generic", ir.builder(parsed.context).get_int32_attr(1))
        text = str(parsed).replace("generic = 1 : i32, ", "").replace(" {generic = 1 : i32}", "")
        # A tcgen05 dot is synchronous only because a pass adds a wait. From 3.5 on that pass is in
        # the stage that these sources skip, so the executor must not count on it.
        if (self.gluon or self.given == "ttgir") and not triton.__version__.startswith("3.4."):
            return SYNCHRONOUS_DOT.sub(r"\g<0>is_async, ", text)
        return text

    def readable(self, module: str) -> str:
        return str(self._parse(module))

    def reprinted(self, modules: Sequence[str]) -> list[str | None]:
        done: list[str | None] = []

        def reprint(parent: Parent) -> None:
            for module in modules[len(done) :]:
                parent.send(module=self._first_readable(respellings(module)))

        while len(done) < len(modules):
            ended = isolated(reprint, self.pass_seconds)
            done += [event["module"] for event in ended.events if "module" in event]
            done += [None] * (ended.error is not None)  # a verifier aborted on the next one
        return done[: len(modules)]

    def _first_readable(self, spellings: list[str]) -> str | None:
        for module in spellings:
            with contextlib.suppress(ValueError):
                return self.readable(module)
        return None

    def _context(self) -> Any:
        if self.conditions.patches:  # they may load other dialects
            return self._new_context()
        if not _CONTEXT:
            _CONTEXT.extend([self._new_context()] * MODULES_PER_CONTEXT)
        return _CONTEXT.pop()

    def _new_context(self) -> Any:
        context = ir.context()
        if hasattr(context, "disable_multithreading"):  # before 3.6; threads do not survive a fork
            context.disable_multithreading()
        ir.load_dialects(context)
        self.backend.load_dialects(context)
        return context

    @collector_paused()
    def _frontend(self) -> Any:
        if self.given:  # a module of our own, since passes change it and its context has threads
            return self._parse(str(self.kernel.module))
        arguments = [
            self.options,
            self.backend.get_codegen_implementation(self.options),
            self.backend.get_module_map(),
            self._context(),
        ]
        if "target" in inspect.signature(self.kernel.make_ir).parameters:  # from 3.5
            arguments.insert(0, self.target)
        return self.kernel.make_ir(*arguments)

    def _parse(self, text: str) -> Any:
        context = self._context()
        with tempfile.NamedTemporaryFile("w", suffix=".mlir", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            try:
                module = ir.parse_mlir_module(file.name, context)
            except RuntimeError as error:
                raise ValueError("Triton cannot read the module") from error
        module.context = context
        return module

    def _compile(self, plan: Plan, parent: Parent) -> None:
        stepper = Stepper(plan, parent, self.pass_seconds)
        stepper.install()
        if plan.unoptimised == "llvm":
            os.environ["DISABLE_LLVM_OPT"] = "1"
        elif plan.unoptimised == "ptxas":
            triton.knobs.nvidia.disable_ptxas_opt = True
        if plan.start in TEXT_STAGES:
            stepper.started = True
            self._run_stages(plan.module, parent, stepper, TEXT_STAGES[plan.start])
            return
        if plan.module and "tt.func" not in plan.module:
            ir.module.get_tensordesc_metadata = lambda module: None  # aborts on a lowered module
        module = self._parse(plan.module) if plan.module else self._module or self._frontend()
        stepper.trail = Trail(module) if plan == Plan() else None
        self._run_stages(module, parent, stepper)

    def _compile_plainly(self, parent: Parent) -> None:
        self._run_stages(self._module or self._frontend(), parent, None)

    def _run_stages(
        self, module: Any, parent: Parent, stepper: Stepper | None, first: str | None = None
    ) -> None:
        from triton._C.libtriton import llvm, nvidia

        def enter(stage: str) -> None:
            if stepper and not stepper.started and stepper.plan.start != LLVM_OPTIMISER:
                raise LookupError(f"this pipeline has no pass {stepper.plan.start}")
            parent.send(enter=PassRun(BACKENDS[stage]), stage=stage, lowered=True)
            parent.allow(self.pass_seconds * BACKEND_FACTOR)

        to_module = llvm.to_module

        def enter_llvm(*arguments: Any) -> Any:
            enter("llir")
            return to_module(*arguments)

        llvm.to_module = enter_llvm
        metadata = {"target": self.target, **vars(self.options)}
        metadata |= {**get_cache_invalidating_env_vars(), "triton_version": triton.__version__}
        stages: dict[str, Any] = {}
        language = Language.GLUON if self.gluon else Language.TRITON
        self.backend.add_stages(stages, self.options, language)
        if self.given in stages:
            stages = dict(list(stages.items())[list(stages).index(self.given) :])
            stages[self.given] = lambda module, metadata: module
        if first:
            # Stage `llir` would have set these up for the whole process.
            llvm.init_targets()
            getattr(nvidia, "set_short_ptr", lambda: None)()
        for stage, run in list(stages.items())[list(stages).index(first) if first else 0 :]:
            if stepper:
                stepper.stage = stage
            if stage in ("ptx", "cubin"):
                enter(stage)
            module = run(module, metadata)
            output = module if isinstance(module, bytes) else str(module).encode()
            parent.send(output=base64.b64encode(output).decode(), stage=stage)
            if stage == "ptx" and stepper and stepper.trail:
                parent.send(trail=stepper.trail.end(module))
            if stage == "ptx" and stepper and stepper.plan.stop_after == LLVM_CODEGEN:
                break
        parent.send(metadata=metadata)


# The options that shape the pipeline. The others name files and flags of one machine.
PORTABLE_OPTIONS = frozenset(
    {"num_warps", "num_ctas", "num_stages", "maxnreg", "enable_fp_fusion", "debug", "clc"}
    | {"enable_reflect_ftz", "sched4reg", "launch_cooperative_grid", "launch_pdl"}
)


def _read(ended: Exit) -> Compilation:
    steps: list[Step] = []
    running: Step | None = None
    last = trail = None
    metadata: dict[str, Any] = {}
    outputs: dict[str, bytes] = {}
    for event in ended.events:
        if "enter" in event:
            running = Step(PassRun(*event["enter"]), event["stage"], None, event["lowered"])
        elif "leave" in event and running:
            steps.append(dataclasses.replace(running, module=event["leave"]))
            running = None
        elif "output" in event:
            outputs[event["stage"]] = base64.b64decode(event["output"])
        last, trail = event.get("last", last), event.get("trail", trail)
        metadata = event.get("metadata", metadata)
    if ended.error is None:
        return Compilation(tuple(steps), last, None, metadata, outputs, trail)
    log = diagnostics.without_module(ended.log) + ended.error
    # ptxas is a program of its own, so its limit arrives as an exit status.
    hung = ended.hung or "failed with error code -24" in ended.error
    allowed = next((e["allow"] for e in reversed(ended.events) if "allow" in e), 0)
    death = Death(
        run=running.run if running else None,
        stage=running.stage if running else steps[-1].stage if steps else "ttir",
        message=f"The compile hangs: no end after {allowed:g} s of CPU time"
        if hung
        else diagnostics.headline(ended.log, ended.error),
        log=log,
        location=diagnostics.source_line(log, outputs.get("ptx", b"").decode()),
        fatal=ended.killed or hung,
        hung=hung,
    )
    return Compilation(tuple(steps), last, death, metadata, outputs)
