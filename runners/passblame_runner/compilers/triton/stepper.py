"""Makes Triton's own backend run its passes one at a time. For use in a forked child only.

The backend still chooses the passes and their options, so a changed or unknown pipeline is
followed as it is.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from passblame_runner.compilers.stepped import PassRun, Plan
from passblame_runner.compilers.triton.trail import Trail
from passblame_runner.processes.fork import Parent

# From here on a module has no structured control flow, or is in the LLVM dialect.
LOWERING = re.compile(r"scf-to-cf|to-llvm")
LINE_INFO = "enable-line-info"  # changes no code, and 3.4 crashes when it prints its output


class Stepper:
    def __init__(self, plan: Plan, parent: Parent, pass_seconds: float) -> None:
        self.plan, self.parent, self.pass_seconds = plan, parent, pass_seconds
        self.stage = ""
        self.started = plan.start is None
        self.lowered = False
        self.trail: Trail | None = None
        self._seen: Counter[str] = Counter()
        self._text: str | None = None

    def install(self) -> None:
        from triton._C import libtriton

        real = libtriton.ir.pass_manager
        libtriton.ir.pass_manager = lambda context: _Manager(self, lambda: real(context))
        for module, name in list(_pass_adders(libtriton)):
            setattr(module, name, _one_manager_each(getattr(module, name)))

    def step(self, manager: Any, module: Any, *arguments: Any) -> None:
        name = _pass_name(manager.get_pipeline_str())
        run = PassRun(name, self._seen[name])
        self._seen[name] += 1
        self.started |= run == self.plan.start
        if not self.lowered and LOWERING.search(name):
            self.lowered = True
            if self.started:
                self.parent.send(last=str(module))
        if not self.started:
            return
        if run not in self.plan.leave_out and name != self.plan.leave_out_always:
            keep = self.plan.keep_modules and name != LINE_INFO
            if keep and self._text is None:
                self._text = str(module)
            self.parent.send(enter=run, stage=self.stage, lowered=self.lowered)
            self.parent.allow(self.pass_seconds)
            manager.run(module, *arguments)
            text = str(module) if keep else self._text
            self.parent.send(leave=text if text != self._text else None)
            self._text = text
            if self.trail:
                self.trail.add(self.stage, name, name != LINE_INFO and module, self.lowered)
        if run == self.plan.stop_after:
            if not self.lowered:
                self.parent.send(last=str(module))
            self.parent.finish()


class _Manager:
    """Stands for a pass manager, and holds a real one for each pass added to it."""

    def __init__(self, stepper: Stepper, new: Callable[[], Any]) -> None:
        self._stepper, self._new = stepper, new
        self._managers: list[Any] = []

    def enable_debug(self) -> bool:
        return False

    def add(self) -> Any:
        self._managers.append(self._new())
        return self._managers[-1]

    def run(self, module: Any, *arguments: Any) -> None:
        for manager in self._managers:
            self._stepper.step(manager, module, *arguments)


def _pass_adders(module: ModuleType) -> Iterator[tuple[ModuleType, str]]:
    for name, value in vars(module).items():
        if isinstance(value, ModuleType) and value.__name__.startswith(module.__name__ + "."):
            yield from _pass_adders(value)
        elif name.startswith("add_") and callable(value):
            yield module, name


def _one_manager_each(add: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return add(*(a.add() if isinstance(a, _Manager) else a for a in arguments), **options)

    return wrapper


def _pass_name(pipeline: str) -> str:
    """`any(tt.func(cse{x=1}))` is `cse`: the argument that `triton-opt` takes."""
    found = re.match(r"(?:[\w.]+\()*([\w.-]*)", pipeline)
    return found[1] if found else pipeline
