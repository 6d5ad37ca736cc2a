"""Puts the instrument into every pass context of a TVM that has just been imported."""

import functools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

import tvm

from passblame_runner.compilers.observed import Role
from passblame_runner.compilers.tvm import kernels, passes
from passblame_runner.compilers.tvm.instrument import (
    Observer,
    Session,
    is_malformed,
    make_instrument,
    script,
)
from passblame_runner.compilers.tvm.watch import Watch

_LIBRARIES = ("tvm", "tvm_ffi", "passblame_runner")
__tracebackhide__ = True


def install(watch: Watch) -> Observer:
    """Raises AttributeError or KeyError, having changed nothing, if this TVM is too different."""
    tir, relax = sys.modules["tvm.tirx.build"], sys.modules["tvm.relax.vm_build"]
    generate_code, generate_bytecode = tir.codegen_build, relax._vmcodegen
    hooks = _Hooks(Observer(watch))
    hooks.join_new_contexts()
    vars(tir)["build"] = tvm.tirx.build = hooks.entry(tir.build, 0, built=True)
    vars(relax)["build"] = tvm.relax.build = hooks.entry(relax.build, 0, built=True)
    tvm.transform.Pass.__call__ = hooks.entry(tvm.transform.Pass.__call__, 1, built=False)
    vars(tir)["codegen_build"] = hooks.codegen(generate_code, 0, "codegen")
    vars(relax)["_vmcodegen"] = hooks.codegen(generate_bytecode, 1, "VMCodeGen")
    return hooks.observer


class _Hooks:
    def __init__(self, observer: Observer) -> None:
        self.observer, self.watch = observer, observer.watch
        self.instrument = make_instrument(observer)
        self._lock = threading.Lock()

    def join_new_contexts(self) -> None:
        """Added later, ours would restart the test's own instruments."""
        context = tvm.transform.PassContext
        create, override = context.__init__, context.override_instruments

        @functools.wraps(create)
        def create_with_ours(new: Any, *args: Any, **kwargs: Any) -> None:
            if len(args) > 3:
                args = (*args[:3], self._with_ours(args[3]), *args[4:])
            else:
                kwargs["instruments"] = self._with_ours(kwargs.get("instruments"))
            create(new, *args, **kwargs)

        context.__init__ = create_with_ours
        context.override_instruments = lambda it, instruments: override(
            it, self._with_ours(instruments)
        )

    def _with_ours(self, instruments: Any) -> list[Any]:
        return [*(each for each in instruments or () if not self._is_ours(each)), self.instrument]

    def _is_ours(self, instrument: Any) -> bool:
        return isinstance(instrument, tvm.Object) and bool(instrument.same_as(self.instrument))

    def entry(self, real: Callable[..., Any], place: int, built: bool) -> Callable[..., Any]:
        """Wraps a way into the compiler, whose argument `mod` comes at `place`."""

        @functools.wraps(real)
        def watched(*args: Any, **kwargs: Any) -> Any:
            module = args[place] if len(args) > place else kwargs.get("mod")
            if self.observer.session or not isinstance(module, tvm.IRModule | tvm.tirx.PrimFunc):
                return real(*args, **kwargs)
            session = self._start(module, built)
            started, error = time.perf_counter(), None
            timer = signal.getitimer(signal.ITIMER_PROF)
            as_written = not any(session.history.compiles[session.at].changes)
            source = _copy(module) if built and as_written and self.watch.examine else None
            try:
                made = real(*args, **kwargs)
                if source is not None and isinstance(made, tvm.runtime.Module):
                    self.watch.sources.append((made, source))
                return made
            except BaseException as thrown:
                self.watch.thrown.append(thrown)
                error = "".join(traceback.format_exception_only(thrown)).strip()
                raise
            finally:
                signal.setitimer(signal.ITIMER_PROF, *timer)
                session.active = False
                session.tell("stop", error=error, seconds=time.perf_counter() - started)
                if built or error:
                    self.observer.thread.session = None

        return watched

    def _start(self, given: Any, built: bool) -> Session:
        self.watch.on_compile()
        context = tvm.transform.PassContext.current()
        if not any(map(self._is_ours, context.instruments)):  # a thread's default context
            context.override_instruments(context.instruments)
        module = given if isinstance(given, tvm.IRModule) else tvm.IRModule.from_expr(given)
        history = self.watch.history
        session: Session | None = getattr(self.observer.thread, "session", None)
        if session is None or session.history is not history:
            source = self.observer.digest(None, module)
            with self._lock:
                history.tell("add", source=source)
                session = self.observer.thread.session = Session(history, len(history.compiles) - 1)
            if self.watch.examine:
                session.tell("note", facts=_examine(module))
        package, place = _caller()
        # A pass's output no longer knows the class that its input was written as.
        session.written_as = getattr(module, "__name__", None) or session.written_as
        kernel = f"{package}.{session.written_as or _first_function(module)}"
        session.tell("start", kernel=kernel, place=place, built=built)
        session.active, session.split = True, False
        return session

    def codegen(self, real: Callable[..., Any], place: int, name: str) -> Callable[..., Any]:
        @functools.wraps(real)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if not (session := self.observer.session):
                return real(*args, **kwargs)
            module = args[place]
            self.observer.enter(session, name, Role.CODEGEN, module)
            signal.setitimer(signal.ITIMER_PROF, 0)  # LLVM may take minutes over unrolled loops
            made = real(*args, **kwargs)
            self.observer.leave(session, name, module)
            if source := kernels.cuda_source(made):
                session.tell("note", facts={"cuda": source})
            return made

        return watched


def _copy(given: Any) -> Any:
    """Some passes change a module in place."""
    return given.clone() if isinstance(given, tvm.IRModule) else tvm.IRModule.from_expr(given)


def _examine(module: Any) -> dict[str, Any]:
    contained = passes.cannot_misuse_memory(script(module))
    return {"contained": contained, "malformed": is_malformed(module)}


def _first_function(module: Any) -> str:
    """Relax before TIR, and public before private."""
    ranked = [
        (
            isinstance(function, tvm.tirx.PrimFunc),
            "global_symbol" not in (function.attrs or {}),
            variable.name_hint != "main",
            str(variable.name_hint),
        )
        for variable, function in module.functions.items()
    ]
    return min(ranked)[-1] if ranked else "module"


def _caller() -> tuple[str, tuple[str, int] | None]:
    for frame, line in traceback.walk_stack(sys._getframe()):
        name = frame.f_globals.get("__name__", "")
        if name.partition(".")[0] not in _LIBRARIES:
            path = frame.f_code.co_filename
            return name, (path, line) if os.path.isabs(path) else None
    return "tvm", None
