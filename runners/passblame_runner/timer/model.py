"""What a lap leaves: the Python calls that ran, and what the GPU did."""

from dataclasses import dataclass
from enum import Enum, auto

from passblame_runner.records import Location
from passblame_runner.timer.given import Tensor
from passblame_runner.timer.roles import Role

MARK = "passblame#"  # with its number, a span's name in the profiler's timeline


@dataclass(frozen=True)
class Function:
    name: str
    module: str
    location: Location
    role: Role
    checks: bool = False  # it is a test, or compares results
    resumes: bool = False  # it is a generator


class Form(Enum):
    FUNCTION = auto()
    LAUNCH = auto()  # of a Triton kernel, which is then its `function`
    BENCH = auto()  # what was handed to `do_bench`
    BACKWARD = auto()
    IGNORED = auto()  # our own work, or a tuner's

    @property
    def holds_spans(self) -> bool:
        return self in (Form.FUNCTION, Form.BENCH)


@dataclass(eq=False)
class Span:
    form: Form
    function: Function | None = None
    parent: "Span | None" = None
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    state: tuple[Tensor, ...] = ()  # of a method's object
    held: tuple[Tensor, ...] = ()  # the largest among its variables
    scalars: tuple[str, ...] = ()
    takes_tensors: bool = True
    applied: bool = False
    # Autograd numbers its nodes. Those made in this span run from the first up to the end.
    first_node: int = 0
    end_node: int = 0


@dataclass(frozen=True)
class Activity:
    """One kernel, copy or fill on the GPU."""

    name: str  # the kernel's, or that of the op of torch's that it is part of
    kernel: str
    own: bool  # a kernel that none of torch's ops launched
    start: float  # in µs
    us: float
    launch: int  # equal for those of one CUDA graph
    span: int | None = None  # the innermost one that was open at its launch
    node: int | None = None  # the autograd node whose backward launched it
    stream: int = 0
