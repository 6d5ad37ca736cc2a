"""In a trial, watches each call of compiled code and keeps the tensors that it leaves."""

import ctypes
import hashlib
import importlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from passblame_runner.blame.by_test.outputs import wrong_values
from passblame_runner.compilers.tvm import meaning
from passblame_runner.compilers.tvm.watch import Watch

MAX_OUTPUTS = 5000  # of one trial
MAX_ELEMENTS = 1 << 22  # of a larger tensor, evenly spaced ones are kept
MAX_BYTES = 512 << 20  # of one trial
MAX_DEPTH = 4
M_PERTURB = -6
STACK_BYTES = 1 << 15


class _Stack(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * STACK_BYTES),)


@dataclass
class Calls:
    folder: Path = Path()
    send: Callable[..., None] = lambda **event: None
    fill: int = 0
    thrown: list[tuple[BaseException, str]] = field(default_factory=list)  # with the module's kind
    _outputs: int = 0
    _bytes: int = 0

    def fill_fresh_memory(self, fill: int) -> None:
        """Code that reads what nothing wrote then gives the same each time, and never by luck."""
        self.fill = fill
        if fill and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
            mallopt(M_PERTURB, fill ^ 0xFF)

    def install(self, watch: Watch, compiling: Callable[[], object]) -> None:
        import tvm_ffi

        real = tvm_ffi.Module.get_function

        def get_function(module: Any, name: str, *args: Any, **kwargs: Any) -> Any:
            function = real(module, name, *args, **kwargs)
            if compiling():
                return function
            sources = (source for made, source in watch.sources if made.same_as(module))
            return self._watched(function, str(module.kind), _source_of(name, next(sources, None)))

        tvm_ffi.Module.get_function = get_function

    def _watched(self, function: Any, kind: str, source: Any) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            __tracebackhide__ = True
            expected = None if source is None else self._expected(source, args)
            self.send(call=True)
            if self.fill:  # an argument that is passed by value is copied onto the stack
                ctypes.CDLL(None).getpid(_Stack.from_buffer_copy(bytes([self.fill]) * STACK_BYTES))
            try:
                result = function(*args)
            except BaseException as error:
                self.thrown.append((error, kind))
                self.send(threw=True)
                raise
            self.send(threw=False)
            if expected is not None:
                self._compare(expected, args)
            for place, argument in enumerate(args):
                self._keep(f"argument {place}", argument)
            self._keep("result", result)
            return result

        return call

    def _expected(self, source: Any, args: tuple[Any, ...]) -> dict[int, Any] | None:
        try:
            tensors = [each for each in args if hasattr(each, "__dlpack__")]
            views = [np.from_dlpack(each) for each in tensors]
            if any(np.may_share_memory(*pair) for pair in itertools.combinations(views, 2)):
                return None
            arguments = [np.from_dlpack(a) if hasattr(a, "__dlpack__") else a for a in args]
            return meaning.execute(source, arguments)
        except meaning.OwnFault as fault:
            self.send(opinion={"fault": str(fault)})
        except Exception:  # with `Unknown`, whatever a release has named or shaped otherwise
            pass
        return None

    def _compare(self, expected: dict[int, Any], args: tuple[Any, ...]) -> None:
        differences = (
            wrong_values(f"argument {at}", array, np.from_dlpack(args[at]), _epsilon(array.dtype))
            for at, array in expected.items()
        )
        values = next(filter(None, differences), None)
        self.send(opinion={"agrees": values is None, "values": values})

    def _keep(self, name: str, value: Any) -> None:
        if self._outputs >= MAX_OUTPUTS or self._bytes >= MAX_BYTES:
            return
        for label, array in _arrays(name, value):
            epsilon = _epsilon(array.dtype)
            if array.size > MAX_ELEMENTS:
                array = array.reshape(-1)[:: array.size // MAX_ELEMENTS + 1]
            if array.dtype.kind not in "biufc" or array.dtype.isbuiltin == 2:  # such as bfloat16
                array = array.astype(np.float32)
            content = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
            file = self.folder / f"{content.hexdigest()[:32]}.npy"
            if not file.exists():
                np.save(file.with_suffix(".part.npy"), array, allow_pickle=False)
                file.with_suffix(".part.npy").replace(file)
            self._outputs += 1
            self._bytes += array.nbytes
            self.send(output={"name": label, "file": str(file), "epsilon": epsilon})


def _source_of(name: str, module: Any) -> Any:
    """A module's only function also answers to `main`."""
    functions = {} if module is None else {k.name_hint: f for k, f in module.functions.items()}
    return next(iter(functions.values())) if len(functions) == 1 else functions.get(name)


def _arrays(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    try:
        if isinstance(value, np.ndarray | bool | int | float):
            if (array := np.asarray(value)).dtype.kind not in "OSU":
                yield name, array
        elif hasattr(value, "detach"):
            tensor = value.detach().cpu()
            yield name, (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
        elif hasattr(value, "__dlpack__"):
            yield name, value.numpy() if hasattr(value, "numpy") else np.from_dlpack(value)
        elif depth < MAX_DEPTH and hasattr(value, "__len__") and not isinstance(value, str | bytes):
            for place, item in enumerate(value):
                yield from _arrays(f"{name}[{place}]", item, depth + 1)
    except Exception:  # what cannot be read is no evidence
        return


def _epsilon(dtype: Any) -> float:
    if "float" not in dtype.name and dtype.kind != "c":
        return 0.0
    # TVM brings this package, which also knows the types that numpy lacks.
    return float(importlib.import_module("ml_dtypes").finfo(dtype).eps)
