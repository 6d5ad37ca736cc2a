"""One call of an autotuned kernel, and the ways to launch one of its configs."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from triton.runtime.jit import JITFunction

from passblame_runner.capture.triton.snapshots import layout, tensors_in
from passblame_runner.capture.triton.sources import shadowed

# Is handed the launch of the kernel itself, once its hooks and heuristics have run.
Way = Callable[[Callable[[], Any]], Any]
_ADDRESS = re.compile(" at 0x[0-9a-f]+")
_USUAL = {"num_ctas": 1, "maxnreg": None, "ir_override": None}


@dataclass
class Tuning:
    tuner: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    bench: Callable[..., Any] | None = None  # the tuner's own `_bench`
    later: bool = False  # the call takes a winner unseen, so the tuner's hooks do not run

    @cached_property
    def jit(self) -> Any:
        inner = self.tuner.fn
        while not isinstance(inner, JITFunction) and not inspect.isfunction(inner.fn):
            inner = inner.fn
        return inner

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return {**dict(zip(self.tuner.arg_names, self.args, strict=False)), **self.kwargs}

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """As Triton's autotuner makes it."""
        own = {name: v for name, v in self.arguments.items() if name in self.tuner.arg_names}
        dtypes = (str(value.dtype) for value in own.values() if hasattr(value, "dtype"))
        return *(own[name] for name in self.tuner.keys if name in own), *dtypes

    @cached_property
    def shapes(self) -> object:
        """And scalars."""
        return described(tuple(value for name, value in self.arguments.items() if name != "grid"))

    def by_its_tuner(self, later: bool) -> "Tuning":
        """For a call in which the tuner times nothing of its own accord."""
        self.tuner.nargs = dict(zip(self.tuner.arg_names, self.args, strict=False))
        return replace(self, bench=object.__getattribute__(self.tuner, "_bench"), later=later)

    def timed_once(self, config: Any, way: Way) -> bool:
        """As the tuner does to time it, hooks and all. False if it passes over the config."""
        assert self.bench
        run, launched = self.jit.run, list[Any]()

        def first(*args: Any, **kwargs: Any) -> Any:
            if not launched:
                launched.append(way(lambda: run(*args, **kwargs)))
            return launched[0]

        def once(call: Callable[[], None], *_: Any, **__: Any) -> list[float]:
            call()
            return [0.0] * 3

        with ExitStack() as stack:
            stack.enter_context(shadowed(self.tuner, "do_bench", once))
            stack.enter_context(shadowed(self.jit, "run", first))
            for hook in ("pre_hook", "post_hook") if self.later else ():
                stack.enter_context(shadowed(self.tuner, hook, lambda *_, **__: None))
            self.bench(*self.args, config=config, **self.kwargs)
        return bool(launched)

    def reset(self, config: Any) -> None:
        """What the tuner does between its last timed run and the winner's launch."""
        self.tuner.pre_hook({**self.arguments, **config.all_kwargs()}, reset_only=True)

    def prepare(self, config: Any) -> None:
        if config.pre_hook:
            config.pre_hook({**self.arguments, **config.all_kwargs()})

    def launch(self, config: Any, way: Way = lambda run: run()) -> Any:
        __tracebackhide__ = True
        run = self.jit.run
        with shadowed(self.jit, "run", lambda *args, **kw: way(lambda: run(*args, **kw))):
            return self.tuner.fn.run(*self.args, **self.kwargs, **config.all_kwargs())

    def on_tensors_of(self, caller: "Tuning") -> "Tuning":
        """A tuner may time copies of the tensors that it was given."""

        def own(name: str, value: Any) -> Any:
            given = caller.arguments.get(name)
            copy = next(tensors_in(name, value), None) and described(given) == described(value)
            return given if copy else value

        args = [own(*each) for each in zip(self.tuner.arg_names, self.args, strict=False)]
        args += self.args[len(args) :]
        return Tuning(self.tuner, args, {n: own(n, v) for n, v in self.kwargs.items()}, self.bench)


def described(value: Any) -> object:
    """Equal for arguments that differ at most in what their tensors hold."""
    if isinstance(value, tuple):
        return tuple(map(described, value))
    if isinstance(value, int | float | str | None):
        return repr(value)
    tensors = [layout(tensor) for _, tensor in tensors_in("", value)]
    return type(value), tuple(tensors) or _ADDRESS.sub("", str(value))


def name_of(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    for name, usual in _USUAL.items():
        if (value := getattr(config, name, usual)) != usual:
            settings[name] = value
    return _ADDRESS.sub("", ", ".join(f"{name}={value}" for name, value in settings.items()))
