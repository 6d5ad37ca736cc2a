"""Streams, events and graphs. All work is done at once, so there is never anything to wait for."""

import itertools
import threading
import time
from typing import Any

import torch

from passblame_runner.standin import made_up
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.mode import CUDA

_ids = itertools.count(1)


class Event(torch.Event):  # type: ignore[misc]
    device = CUDA
    cuda_event = 0
    _time: float | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, "cpu")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def wait(self, stream: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: "Event") -> Any:
        """Milliseconds on this machine's clock, which say nothing about a GPU."""
        if self._time is None or end_event._time is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        elapsed = (end_event._time - self._time) * 1000
        return made_up.number(elapsed, "it timed work on the GPU")


class Stream(torch.Stream):  # type: ignore[misc]
    device = CUDA
    device_index = 0
    stream_id = 0

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, "cpu")

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        self.priority = priority
        self.stream_id = self.cuda_stream = kwargs.get("stream_id", next(_ids))
        self._outer: list[Stream] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.stream_id == other.stream_id

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.stream_id

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> "Stream":
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._outer.pop())

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3


_default = Stream(stream_id=0)


class _Current(threading.local):
    stream: Stream = _default


_current = _Current()


def default_stream(device: Any = None) -> Stream:
    return _default


def current_stream(device: Any = None) -> Stream:
    return _current.stream


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _current.stream = stream


class StreamContext:
    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._outer = current_stream()
        set_stream(self.stream)

    def __exit__(self, *error: object) -> None:
        set_stream(self._outer)


def external_stream(stream_ptr: int, device: Any = None) -> Stream:
    return Stream(stream_id=stream_ptr)


class CUDAGraph:
    """Libraries may name this class freely. Only making a graph is refused."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise Unsupported("it uses CUDA graphs")
