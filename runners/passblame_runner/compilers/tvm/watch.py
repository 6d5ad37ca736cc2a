"""What the hooks are to do. It exists before TVM is imported, and may change between compiles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from passblame_runner.compilers.observed import History, Omission


@dataclass
class Watch:
    pass_seconds: float
    on_compile: Callable[[], None] = lambda: None
    history: History = field(default_factory=History)
    digests: bool = True
    omit: Omission | None = None
    # Print the modules of this run of a pass, and of others as far as the budget goes.
    show: Omission | None = None
    examine: bool = False  # note what can be told about each source
    thrown: list[BaseException] = field(default_factory=list)  # by compiles
    # When examining: each built module, with the TIR module that went into it as it was written.
    sources: list[tuple[Any, Any]] = field(default_factory=list)
