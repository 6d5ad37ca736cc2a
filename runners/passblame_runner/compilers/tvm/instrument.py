"""The pass instrument: tells the history of each pass, and leaves out those that it is asked to."""

import contextlib
import signal
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import tvm
import tvm_ffi

from passblame_runner.compilers.observed import NO_DIGEST, History, Omission, Role
from passblame_runner.compilers.tvm import kernels, passes
from passblame_runner.compilers.tvm.watch import Watch

MAX_PRINTED = 400_000  # characters of one compile's modules, after which no digest is taken
MAX_FUNCTIONS = 100  # in a module that is printed at all
FUNCTIONS_PER_LIMIT = 10  # a pass has its time limit once for each so many functions


@dataclass
class _Open:
    name: str
    given: int  # structural hashes: of its input,
    latest: int  # and of what the passes inside it have made of that
    shown: bool
    acted: bool = False  # it changed the module between two of those


@dataclass
class Session:
    """One thread's present compile."""

    history: History
    at: int
    active: bool = False  # inside a call of TVM's
    written_as: str | None = None
    split: bool = False
    printed: int = 0
    last: tuple[int | None, str] = (None, "")
    open: list[_Open] = field(default_factory=list)

    def tell(self, event: str, **fields: Any) -> None:
        self.history.tell(event, at=self.at, **fields)

    def text(self, identity: int, module: Any) -> str:
        if identity != self.last[0]:
            self.last = identity, script(module)
            self.printed += len(self.last[1])
        return self.last[1]


class Observer:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.thread = threading.local()
        self._runs: Counter[str] = Counter()

    @property
    def session(self) -> Session | None:
        session: Session | None = getattr(self.thread, "session", None)
        return session if session and session.active else None

    def should_run(self, module: Any, info: Any) -> bool:
        omit, family = self.watch.omit, passes.family(str(info.name))
        if self.session and omit and omit.family == family and self._runs[family] >= omit.start:
            return passes.role(str(info.name)) is Role.FRAME
        return True

    def before(self, module: Any, info: Any) -> None:
        if session := self.session:
            name = str(info.name)
            self.enter(session, name, passes.role(name), module)

    def enter(self, session: Session, name: str, role: Role, module: Any) -> None:
        family, given = passes.family(name), _hash(module)
        occurrence = self._runs[family]
        self._runs[family] += 1
        if session.open and session.open[-1].latest != given:
            session.open[-1].acted = True
        show = self.watch.show
        shown = show == Omission(family, occurrence) or bool(show and _affordable(session, module))
        before = session.text(given, module) if shown else None
        session.open.append(_Open(name, given, given, shown))
        stage = _stage(module, session.split)
        fields = {"name": name, "family": family, "occurrence": occurrence, "role": role.value}
        session.tell("enter", **fields, stage=stage, flags=_flags(), before=before)
        self._allow(session, module)

    def after(self, module: Any, info: Any) -> None:
        if session := self.session:
            self.leave(session, str(info.name), module)

    def leave(self, session: Session, name: str, module: Any) -> None:
        depths = [depth for depth, step in enumerate(session.open) if step.name == name]
        if not depths:
            return
        step, made = session.open[depths[-1]], _hash(module)
        del session.open[depths[-1] :]
        if session.open:
            session.open[-1].latest = made
        changed = made != step.given and (step.acted or made != step.latest)
        output = self.digest(session, module) if changed else ""
        after = session.text(made, module) if changed and step.shown else None
        malformed = changed and self.watch.examine and is_malformed(module)
        session.tell("leave", depth=depths[-1], output=output, after=after, malformed=malformed)
        # A pass such as `FoldConstant` runs whole builds of its own.
        if passes.family(name) == passes.SPLIT and not _inside_relax(session):
            session.split = True
            with contextlib.suppress(Exception):  # the report notes CUDA code with no kernels
                session.tell("note", facts={"kernels": kernels.cuda_kernels(module)})
        self._allow(session, module)

    def digest(self, session: Session | None, module: Any) -> str:
        if not self.watch.digests or not _affordable(session, module):
            return NO_DIGEST
        text = session.text(_hash(module), module) if session else script(module)
        return passes.digest(text) if text else NO_DIGEST

    def _allow(self, session: Session, module: Any) -> None:
        """A pass that hangs ends the process, and the rerun then finds which it was."""
        names = [step.name for step in session.open]
        limited = names and passes.role(names[-1]) is not Role.FRAME
        if any(map(passes.may_take_long, names)) or threading.active_count() > 1:
            limited = False  # the timer counts the time of all threads
        shares = max(1, len(module.functions) / FUNCTIONS_PER_LIMIT)
        signal.setitimer(signal.ITIMER_PROF, self.watch.pass_seconds * shares if limited else 0)


def make_instrument(observer: Observer) -> Any:
    class Passblame(tvm.ir.instrument.PassInstrument):  # type: ignore[misc]
        should_run = staticmethod(observer.should_run)
        run_before_pass = staticmethod(observer.before)
        run_after_pass = staticmethod(observer.after)

    return Passblame()


def script(module: Any) -> str:
    try:
        return passes.readable(str(module.script()))
    except Exception:
        return ""


def is_malformed(module: Any) -> bool:
    """By Relax's rules. Those of TIR hold only until it is lowered."""
    if not any(isinstance(each, tvm.relax.Function) for each in module.functions.values()):
        return False
    try:
        return not tvm.relax.analysis.check_well_formed(module)
    except Exception:
        return False


def _affordable(session: Session | None, module: Any) -> bool:
    printed = session.printed if session else 0
    return printed <= MAX_PRINTED and len(module.functions) <= MAX_FUNCTIONS


def _hash(module: Any) -> int:
    try:
        return int(tvm_ffi.structural_hash(module, skip_tensor_content=True))
    except Exception:  # such as a runtime module among its attributes
        return hash(script(module))


def _inside_relax(session: Session) -> bool:
    names = (step.name for step in session.open)
    return any(not passes.is_tir(n) and passes.role(n) is not Role.FRAME for n in names)


def _stage(module: Any, split: bool) -> str:
    functions = list(module.functions.values())
    if not split:
        all_tir = all(isinstance(function, tvm.tirx.PrimFunc) for function in functions)
        return "tir" if all_tir else "relax"
    kinds = {kernels.target_kind(function) in passes.HOST_TARGETS for function in functions}
    return "host and device" if len(kinds) > 1 else "device" if False in kinds else "host"


def _flags() -> str:
    context = tvm.transform.PassContext.current()
    flags = [f"opt_level={int(context.opt_level)}"]
    flags += sorted(f"{key}={value}" for key, value in context.config.items())
    for key in ("required_pass", "disabled_pass"):
        if names := getattr(context, key):
            flags.append(f"{key}=[{' '.join(map(str, names))}]")
    return " ".join(", ".join(flags).split())[:1000]
