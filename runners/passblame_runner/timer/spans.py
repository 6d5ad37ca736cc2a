"""Follows a test's Python calls, and marks each in the profiler's timeline."""

import contextlib
import inspect
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from types import CodeType, FrameType
from typing import Any

import torch

from passblame_runner.compilers.torch_names import Name, skip_strategy
from passblame_runner.records import Location
from passblame_runner.timer import given, roles
from passblame_runner.timer.asked import Asked
from passblame_runner.timer.model import MARK, Form, Function, Span
from passblame_runner.timer.roles import Role

MAX_SPANS = 1000  # of one function in a lap. Its further calls are left out.
MAX_PAUSE = 0.05  # seconds for which the GPU waits while one call queues its work
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_INLINED = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class _Tool(Enum):
    """The functions of tools that matter."""

    LAUNCH = auto()
    BACKWARD = auto()


_TOOLS = {
    ("triton.runtime.jit", "run"): _Tool.LAUNCH,
    ("triton.runtime.autotuner", "run"): _Tool.LAUNCH,
    ("torch.autograd", "backward"): _Tool.BACKWARD,
    ("torch.autograd", "grad"): _Tool.BACKWARD,
}


@dataclass
class Spans:
    top: str
    test_files: Collection[str]
    flush: Callable[[float], None]  # waits for the GPU, empties its cache, and makes it pause
    wait: Callable[[], None]
    # By the code's `id`, which is quicker than its hash and tells equal code in two files apart.
    _known: dict[int, Function | _Tool | None] = field(default_factory=dict)
    _kept: list[CodeType] = field(default_factory=list)  # so that no other gets the same `id`
    _spans: list[Span] = field(default_factory=list)
    _open: list[Span] = field(default_factory=list)
    _counts: Counter[Function] = field(default_factory=Counter)
    _calls: Collection[Function] = ()
    _in_call: Span | None = None
    _following: bool = False
    _asked: Asked = field(default_factory=Asked)
    _seconds: dict[object, float] = field(default_factory=dict)  # the least that a span has taken

    @contextlib.contextmanager
    def following(self, calls: Collection[Function]) -> Iterator[list[Span]]:
        """`calls` are the functions that start on a cold cache, as an earlier lap found them."""
        self._spans, self._open, self._counts = [], [], Counter()
        self._calls, self._in_call, self._following = calls, None, True
        self._asked = Asked()
        self._hide_from_dynamo()
        earlier = sys.gettrace()
        sys.settrace(self._enter)
        try:
            yield self._spans
        finally:
            sys.settrace(earlier)
            self._following = False

    @contextlib.contextmanager
    def around(self, form: Form) -> Iterator[None]:
        """For what is no function of the tested code's."""
        close = self._begin(Span(form), cold=form is Form.BENCH) if self._following else None
        try:
            yield
        finally:
            if close:
                close()

    def asked(self) -> str:
        """In the last lap."""

        def of_the_suite(holder: Any) -> bool:
            module = vars(inspect.getmodule(holder) or holder)
            where = str(module.get("__file__")), str(module.get("__name__"))
            return roles.role_of(*where, self.top, self.test_files) is Role.SUITE

        return self._asked.digest(self.top, of_the_suite)

    def flush_unseen(self, pause: float = 0) -> None:
        with self.around(Form.IGNORED):
            self.flush(pause)

    def _hide_from_dynamo(self) -> None:
        """It would try to compile the trace function, which runs in the frames that it watches."""
        with contextlib.suppress(AttributeError):
            for code in (Spans._enter.__code__, _Leave.__call__.__code__):
                Name.SET_STRATEGY.find()(code, skip_strategy())

    def _enter(self, frame: FrameType, event: str, value: Any) -> Any:
        try:
            found = self._known[id(frame.f_code)]
        except KeyError:
            found = self._classify(frame.f_code, str(frame.f_globals.get("__name__")))
        if found is None or (self._open and not self._open[-1].form.holds_spans):
            return None
        try:
            span = self._span(frame, found)
        except Exception:  # an argument that cannot be read must not fail the test
            span = None
        if span is None:
            return None
        frame.f_trace_lines = False
        cold = span.form is Form.BACKWARD or span.function in self._calls
        return _Leave(span, self._begin(span, cold))

    def _classify(self, code: CodeType, module: str) -> Function | _Tool | None:
        if id(code) not in self._known:
            skipped = code.co_flags & _ASYNCHRONOUS or code.co_name in _INLINED
            tool = _TOOLS.get((module, code.co_name))
            self._known[id(code)] = tool or (None if skipped else self._function(code, module))
            self._kept.append(code)
        return self._known[id(code)]

    def _function(self, code: CodeType, module: str) -> Function | None:
        role = roles.role_of(code.co_filename, module, self.top, self.test_files)
        if role is None:
            return None
        name = getattr(code, "co_qualname", code.co_name)
        place = Location(os.path.abspath(code.co_filename), code.co_firstlineno)
        resumes = bool(code.co_flags & inspect.CO_GENERATOR)
        return Function(name, module, place, role, roles.checks(code, role), resumes)

    def _span(self, frame: FrameType, found: Function | _Tool) -> Span | None:
        if found is _Tool.BACKWARD:
            return Span(Form.BACKWARD)
        arguments = given.arguments_of(frame)
        owner = arguments.get("self")
        if isinstance(found, Function):
            if found.role is Role.SUITE:
                self._asked.note(frame)
                if found.resumes:  # a fixture
                    return None
            function, form = found, Form.FUNCTION
        else:
            function, form = self._kernel(owner), Form.LAUNCH
        self._counts[function] += 1
        if self._counts[function] > MAX_SPANS:
            return Span(Form.IGNORED) if function in self._calls and not self._in_call else None
        span = Span(
            form, function, inputs=given.tensors_in(v for k, v in arguments.items() if k != "self")
        )
        if form is Form.FUNCTION:
            span.scalars = given.scalars_of(frame, arguments)
            method = owner is not None and function.role is not Role.SUITE
            if method := method or given.holds_tensors(owner):
                span.state, settings = given.state_of(owner)
                span.scalars += settings
            span.takes_tensors = bool(span.inputs) or method
            span.applied = self._is_applied(frame)
        return span

    def _kernel(self, jit: Any) -> Function:
        while not inspect.isfunction(jit):
            jit = jit.fn
        code = jit.__code__
        known = self._classify(code, jit.__module__)
        role = known.role if isinstance(known, Function) else Role.SUITE
        place = Location(os.path.abspath(code.co_filename), code.co_firstlineno)
        return Function(code.co_name, jit.__module__, place, role)

    def _is_applied(self, frame: FrameType) -> bool:
        """Whether it is an autograd function's `forward`, whose node was made just before it."""
        caller = frame.f_back
        while caller and self._known.get(id(caller.f_code)) is None:
            where = caller.f_globals.get("__name__"), caller.f_code.co_name
            if where == ("torch.autograd.function", "apply"):
                return True
            caller = caller.f_back
        return False

    def _begin(self, span: Span, cold: bool) -> Callable[[], None]:
        cold = cold and self._in_call is None
        caller = self._open[-1].function if self._open else None
        alike = span.function or caller, span.form, *(each.text for each in span.inputs)
        if cold:
            # Followed like this, a call launches so slowly that its streams would never overlap.
            self.flush_unseen(min(2 * self._seconds.get(alike, 0), MAX_PAUSE))
            self._in_call = span
        span.parent = self._open[-1] if self._open else None
        span.first_node = torch.autograd._get_sequence_nr() - span.applied
        mark = torch._C._profiler._RecordFunctionFast(f"{MARK}{len(self._spans)}")
        self._spans.append(span)
        self._open.append(span)
        mark.__enter__()
        began = time.perf_counter()

        def close() -> None:
            self._seconds[alike] = min(time.perf_counter() - began, self._seconds.get(alike, 1))
            if cold:
                self.wait()
                self._in_call = None
            mark.__exit__(None, None, None)
            span.end_node = torch.autograd._get_sequence_nr()
            self._open.remove(span)

        return close


@dataclass
class _Leave:
    """One frame's trace function."""

    span: Span
    close: Callable[[], None]

    def __call__(self, frame: FrameType, event: str, value: Any) -> "_Leave":
        if event == "return":
            span = self.span
            if span.form is Form.FUNCTION and span.function:
                span.outputs = given.tensors_in([value])
                if span.function.role is Role.SUITE:
                    span.held = given.tensors_in(frame.f_locals.values())[:1]
            self.close()
        return self
