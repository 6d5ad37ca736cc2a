"""Takes the place of `do_bench`: what it is handed is run once in a lap, as a call."""

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from passblame_runner.timer.model import Form
from passblame_runner.timer.spans import Spans

_TUNERS = ("triton.runtime", "torch._inductor")


class Benchmarks:
    def __init__(self, spans: Spans) -> None:
        self._spans, self._test = spans, ""
        # What each gave in the test's first lap, by the test, its line, and its turn there.
        self._answers: dict[object, Any] = {}
        self._turns: Counter[object] = Counter()

    def install(self) -> None:
        testing = sys.modules["triton.testing"]
        for name in [name for name in dir(testing) if name.startswith("do_bench")]:
            setattr(testing, name, self._watched(getattr(testing, name)))

    def begin(self, test: str) -> None:
        self._test, self._turns = test, Counter()

    def _watched(self, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def benchmark(fn: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            place = self._test, caller.f_code.co_filename, caller.f_lineno
            self._turns[place] += 1
            key = place, self._turns[place]
            tunes = str(caller.f_globals.get("__name__")).startswith(_TUNERS)
            if tunes or key not in self._answers:
                with self._spans.around(Form.IGNORED):
                    answer = real(fn, *args, **kwargs)
                if tunes:
                    return answer
                self._answers[key] = answer
            else:
                for tensor in kwargs.get("grad_to_none") or ():
                    tensor.grad = None
                with self._spans.around(Form.BENCH):
                    fn()
            return self._answers[key]

        return benchmark
