"""Which stage of `torch.compile` brings the failure of a test that passes eagerly."""

import contextlib
import functools
import io
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from passblame_runner.artifacts import one_line
from passblame_runner.capture.front import Again
from passblame_runner.compilers.torch_names import Name
from passblame_runner.records import TORCH, Confidence, Culprit

INDUCTOR = "Inductor"
# By the bisector's backends. It has one more, which only checks torch's own fake tensors.
_STAGES = {
    "eager": "Dynamo",
    "aot_eager": "AOTAutograd",
    "aot_eager_decomp_partition": "AOTAutograd",
    "inductor": INDUCTOR,
}


class _Unanswered(Exception):
    pass


def find_stage(again: Callable[[], Again]) -> Culprit | None:
    """`again` runs the test, and raises `TimeoutError` once the time for that is spent."""
    torch, found = sys.modules["torch"], list[Culprit]()
    frames: set[FrameType] = set()

    def passes() -> bool:
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        frames.update(f for f in stack if f.f_globals.get("__name__") == Name.BISECTOR.module)
        backend, part = bisector.get_backend(), bisector.get_subsystem()
        if backend not in _STAGES:
            return True
        if part:
            found.append(_culprit(backend))
        torch.compiler.reset()
        # The bisector's backend reaches only functions that are wrapped from now on.
        with torch.compiler.set_stance(force_backend=None if backend == "inductor" else backend):
            ending = again()
        if ending is Again.OTHERWISE and not part:
            raise _Unanswered
        return ending is Again.PASSED

    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        with torch.compiler.set_stance("force_eager"):
            if again() is not Again.PASSED:
                return None
        bisector = Name.BISECTOR.find()
        try:
            result = bisector.do_bisect(passes)
        finally:
            # It ends when its variables die, and the test's tracebacks would keep them alive.
            for frame in frames:
                frame.clear()
            torch.compiler.reset()
        return result and _culprit(result.backend, _pass_of(result))
    return found[0] if found else None


def _culprit(backend: str, name: str | None = None) -> Culprit:
    confidence = Confidence.CONFIRMED if name else Confidence.LOCATED
    return Culprit(name, confidence, _STAGES[backend], compiler=TORCH)


def _pass_of(result: Any) -> str | None:
    part, detail = result.subsystem, result.debug_info
    return one_line(f"{part}: {detail}")[:100] if part and detail not in (None, part) else part


@functools.cache
def why_nothing_compiles() -> str | None:
    """With no GPU. A release may change what a private name means, and keep the name."""
    torch = sys.modules["torch"]
    try:
        with torch.inference_mode(False), torch.enable_grad():
            x = torch.full((8,), 3.0, device="cuda", requires_grad=True)
            torch.compile(_squares(), fullgraph=True)(x).backward()
            traced = torch.compile(_squares(), backend="eager")(x)
            right = x.grad.tolist() == [6.0] * 8 and traced.is_cuda
            wrong = None if right else "a small program gives wrong results"
    except Exception as error:
        wrong = one_line(f"{type(error).__name__}: {error}")
    return wrong and f"`torch.compile` cannot be followed in torch {torch.__version__}: {wrong}"


def _squares() -> Any:
    """Dynamo leaves the runner's own files alone."""
    return eval(compile("lambda x: (x * x).sum()", "<passblame>", "eval"), {})
