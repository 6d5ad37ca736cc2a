"""The private names of torch's compiler that passblame rests on. No other module spells one.

`tests/inductor/test_compiled.py` holds them against each release that is tested.
"""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from types import FrameType
from typing import Any

from passblame_runner.imports import when_imported

Function = Callable[..., Any]

COMPILER = "torch._dynamo"  # whatever compiles has imported it
GENERATED_MODULES = "torch._inductor.runtime.compile_tasks."  # and a hash of the text
_WRAPPER = inspect.CO_NESTED | inspect.CO_VARARGS  # a closure that takes any arguments
# Dynamo's other errors are its way to break a graph, or to start again.
ERRORS, FAILURES = "torch._dynamo.exc", ("BackendCompilerFailed", "TorchRuntimeError")
# So that kernels are generated, compiled and launched where the worker sees it.
VARIABLES = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
    "TORCHINDUCTOR_USE_STATIC_TRITON_LAUNCHER": "0",
}


class Name(Enum):
    FAKE = "torch._subclasses.fake_tensor:FakeTensor"
    FAKE_NEW = "torch._subclasses.fake_tensor:FakeTensor.__new__"
    FAKE_DISPATCH = "torch._subclasses.fake_tensor:FakeTensor.__torch_dispatch__"
    FAKE_MODE_DISPATCH = "torch._subclasses.fake_tensor:FakeTensorMode.__torch_dispatch__"
    FAKE_OPENS_GPU = "torch._subclasses.fake_tensor:init_gpu_context"
    FUNCTIONAL = "torch._subclasses.functional_tensor:FunctionalTensor"
    FUNCTIONAL_NEW = "torch._subclasses.functional_tensor:FunctionalTensor.__new__"
    FUNCTIONAL_DISPATCH = (
        "torch._subclasses.functional_tensor:FunctionalTensorMode.__torch_dispatch__"
    )
    DESCRIBE = "torch._subclasses.meta_utils:MetaTensorDescriber.describe_tensor"
    PROXY_DISPATCH = "torch.fx.experimental.proxy_tensor:ProxyTorchDispatchMode.__torch_dispatch__"
    NODE_ARGUMENT = "torch.fx.proxy:TracerBase.create_arg"
    DECOMPOSE = "torch._ops:OpOverload.decompose"
    HIGHER_ORDER = "torch._ops:HigherOrderOperator.dispatch"

    WRAP_FUNCTION = "torch._dynamo.eval_frame:_TorchDynamoContext.__call__"
    FRAME_CALLBACK = "torch._dynamo.convert_frame:CatchErrorsWrapper.__call__"
    FRAME_RESULT = "torch._dynamo.types:ConvertFrameReturn"
    FRAME_STRATEGY = "torch._C._dynamo.eval_frame:_FrameExecStrategy"
    FRAME_ACTION = "torch._C._dynamo.eval_frame:_FrameAction"
    SET_STRATEGY = "torch._C._dynamo.eval_frame:set_code_exec_strategy"
    TRACE = "torch._dynamo.symbolic_convert:InstructionTranslatorBase.run"
    TRACED_MODES = "torch._dynamo.variables.torch_function:SymbolicTorchFunctionState.__init__"
    SET_MODES = "torch._dynamo.utils:set_torch_function_mode_stack"
    EXPORT_FRAME = "torch._dynamo.convert_frame:fullgraph_capture"
    CLEAR_MODES = "torch._dynamo.utils:clear_torch_function_mode_stack"
    TENSOR_GUARD = "torch._dynamo.guards:GuardBuilder.TENSOR_MATCH"
    COMPILING_AUTOGRAD = "torch._dynamo.compiled_autograd:in_compiled_autograd_region"
    BACKEND = "torch._dynamo.output_graph:OutputGraph.call_user_compiler"

    C_HELPERS = "torch._C._dynamo:guards"
    CUDA_GRAPH = "torch._inductor.compile_fx:cudagraphify"
    BENCHMARKER = "torch._inductor.runtime.benchmarking:benchmarker"
    CHOOSE = "torch._inductor.select_algorithm:AlgorithmSelectorCache.__call__"
    TEMPLATE = "torch._inductor.select_algorithm:TritonTemplateCaller"
    DEFINE_KERNEL = "torch._inductor.codegen.triton:TritonScheduling.define_kernel"
    ORIGINS = "torch._inductor.utils:aggregate_origins"
    COPY_KERNEL = (
        "torch._inductor.codegen.wrapper:user_defined_triton_kernel_transitive_closure_source_code"
    )
    GRAPH_NEW = "torch._inductor.output_code:CompiledFxGraph.__init__"
    GRAPH_CALL = "torch._inductor.output_code:CompiledFxGraph.__call__"
    TUNER_COMPILE = "torch._inductor.runtime.triton_heuristics:CachingAutotuner.precompile"
    TUNER_RUN = "torch._inductor.runtime.triton_heuristics:CachingAutotuner.run"
    TUNER_BENCH = "torch._inductor.runtime.triton_heuristics:CachingAutotuner.bench"
    TUNER_DESCENT = (
        "torch._inductor.runtime.triton_heuristics:CachingAutotuner.coordinate_descent_tuning"
    )
    BISECTOR = "torch._inductor.compiler_bisector:CompilerBisector"

    @property
    def module(self) -> str:
        return self.value.partition(":")[0]

    def find(self) -> Any:
        """Imports its module."""
        return getattr(*self._place())

    def _place(self) -> tuple[Any, str]:
        *owners, last = self.value.partition(":")[2].split(".")
        return functools.reduce(getattr, owners, importlib.import_module(self.module)), last

    def use(self, action: Callable[[Any], object]) -> None:
        """Once its module has been imported."""

        def act() -> None:
            try:
                found = self.find()
            except AttributeError:
                _missing.append(self.value)
            else:
                action(found)

        when_imported(self.module, act)

    def wrap(self, wrapper: Function) -> None:
        """`wrapper` takes torch's own function, and then its arguments."""

        def replace(_: Any) -> None:
            owner, last = self._place()
            own = inspect.getattr_static(owner, last)
            kind = type(own) if isinstance(own, classmethod | staticmethod) else None
            original = own.__func__ if kind else own

            @functools.wraps(original)
            def wrapped(*args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                return wrapper(original, *args, **kwargs)

            setattr(owner, last, kind(wrapped) if kind else wrapped)

        self.use(replace)


_missing: list[str] = []  # from modules that have been imported


def missing() -> str | None:
    """A name that this torch lacks, as far as is known without importing more of it."""
    return next(iter(_missing), None) or _missing_module()


@functools.cache
def _missing_module() -> str | None:
    top = Path(sys.modules["torch"].__file__ or "").parents[1]
    for name in (each for each in Name if each.module not in sys.modules):
        if not top.joinpath(*name.module.split(".")).with_suffix(".py").exists():
            return name.value
    return None


def skip_strategy(nested: bool = True) -> Any:
    """Tells Dynamo to leave a frame alone, and perhaps those that it calls."""
    action = Name.FRAME_ACTION.find()
    return Name.FRAME_STRATEGY.find()(action.SKIP, action.SKIP if nested else action.DEFAULT)


def is_compiling(frame: FrameType) -> bool:
    """Whether Dynamo reads code here, or is about to run what it made of some."""
    code = frame.f_code
    if code.co_name == "step":
        return code.co_filename.endswith("/_dynamo/symbolic_convert.py")
    # It wraps what it compiles in a closure, and also what it is told to leave alone.
    if code.co_flags & _WRAPPER != _WRAPPER or not code.co_filename.endswith("/eval_frame.py"):
        return False
    leaving_alone = frame.f_globals.get("DisableContext")
    return not leaving_alone or code not in leaving_alone.__call__.__code__.co_consts
