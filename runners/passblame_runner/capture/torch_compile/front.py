"""The entry of `torch.compile` in the table of fronts. Its kernels go through Triton's."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import passblame_runner
from passblame_runner.capture.front import Context, Front, Hooks
from passblame_runner.compilers import torch_names
from passblame_runner.compilers.torch_names import Function, Name
from passblame_runner.recording.journal import USED
from passblame_runner.records import TORCH, TORCH_COMPILE, Compiler

_RUNNER = os.path.join(os.path.dirname(passblame_runner.__file__), "")
# These call the user's code, which Dynamo would compile if they were not there.
_PASSING_ON = ("autograd.py", "borders.py", "library.py")


@dataclass
class TorchHooks(Hooks):
    context: Context

    def install(self) -> None:
        Name.FRAME_CALLBACK.wrap(self._frame)
        Name.BACKEND.wrap(self._used)
        Name.GRAPH_CALL.wrap(self._used)

    def _frame(self, original: Function, callback: Any, frame: Any, *args: Any) -> Any:
        """Past a break in its graph, Dynamo would compile our hooks as if they were the user's."""
        __tracebackhide__ = True
        path = frame.f_code.co_filename
        if not path.startswith(_RUNNER):
            self.context.recorder.compiles = True
            return original(callback, frame, *args)
        strategy = torch_names.skip_strategy(nested=not path.endswith(_PASSING_ON))
        return Name.FRAME_RESULT.find()(frame_exec_strategy=strategy)

    def _used(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        self.context.recorder.compiles = True
        self.context.journal.note(USED, TORCH)
        return original(*args, **kwargs)


def _variables(scratch: Path, device: str) -> dict[str, str]:
    return {"TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"), **torch_names.VARIABLES}


FRONT = Front(
    TORCH,
    TORCH_COMPILE,
    module=torch_names.COMPILER,
    describe=lambda imported, packages: Compiler(TORCH, TORCH_COMPILE, packages.get(TORCH)),
    notes=lambda version, packages: (),
    hooks=TorchHooks,
    variables=_variables,
)
