"""Reads the torch profiler's timeline: what the GPU did, and from where each part was launched."""

import bisect
import re
from collections.abc import Iterable, Sequence
from typing import Any

from passblame_runner.timer.model import MARK, Activity

Event = dict[str, Any]

_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
_LAUNCHES = ("cuda_runtime", "cuda_driver")
_NUMBER, _THREAD = "Sequence number", "Fwd thread id"  # of an autograd node
_ACCUMULATES = "evaluate_function: torch::autograd::AccumulateGrad"
_TORCHS = re.compile(r"\b(at|c10)::|^nccl")
_DECORATION = re.compile(r"^void |\(anonymous namespace\)::")


class _Ranges:
    """Events that nest, to be found by a time."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._events = sorted(events, key=lambda event: (event["ts"], -event["dur"]))
        self._starts = [event["ts"] for event in self._events]
        self._parents: list[int] = []
        for at, event in enumerate(self._events):
            self._parents.append(self._holder(at - 1, event["ts"]))

    def around(self, time: float) -> list[Event]:
        """The innermost first."""
        at, found = self._holder(bisect.bisect_right(self._starts, time) - 1, time), []
        while at >= 0:
            found.append(self._events[at])
            at = self._parents[at]
        return found

    def _holder(self, at: int, time: float) -> int:
        while at >= 0 and self._starts[at] + self._events[at]["dur"] <= time:
            at = self._parents[at]
        return at


def activities(events: Iterable[Event]) -> list[Activity]:
    """In the order in which the GPU began them."""
    kinds: dict[object, list[Event]] = {}
    for event in events:
        if event.get("ph") == "X":
            kinds.setdefault(event.get("cat"), []).append(event)
    launches = {e["args"].get("correlation"): e for kind in _LAUNCHES for e in kinds.get(kind, ())}
    by_thread: dict[object, list[Event]] = {}
    for event in kinds.get("cpu_op", ()):
        by_thread.setdefault(None if event["name"].startswith(MARK) else event["tid"], []).append(
            event
        )
    marked = by_thread.pop(None, [])
    marks = _Ranges(marked)
    for thread, ops in by_thread.items():
        _trace_nodes_back(ops, of_the_test=any(each["tid"] == thread for each in marked[:1]))
    threads = {thread: _Ranges(ops) for thread, ops in by_thread.items()}
    found = []
    for event in (each for kind in _ON_THE_GPU for each in kinds.get(kind, ())):
        # The profiler does not record every way to launch. The call waits for its work to end.
        launch = launches.get(event["args"].get("correlation"), event)
        asked = [threads[launch["tid"]]] if launch["tid"] in threads else threads.values()
        ops = [op for thread in asked for op in thread.around(launch["ts"])]
        found.append(_activity(event, ops, marks.around(launch["ts"]), launch is not event))
    return sorted(found, key=lambda each: each.start)


def nodes_run(events: Iterable[Event]) -> set[int]:
    """By autograd, whether or not they gave the GPU any work."""
    return {node for event in events if (node := _node(event)) is not None}


def _node(op: Event) -> int | None:
    about = op.get("args") or {}
    return about.get(_NUMBER) if about.get(_THREAD) else None


def _trace_nodes_back(ops: Sequence[Event], of_the_test: bool) -> None:
    """One thread's ops. Those of nodes that no call made get the node that led to them."""
    running, last = _Ranges(op for op in ops if _node(op) is not None), None
    made: dict[int, Event | None] = {}
    for op in sorted(ops, key=lambda op: op["ts"]):
        about = op["args"]
        if (node := _node(op)) is not None:
            # Each thread numbers its own nodes, and a GPU's backward has a thread to itself.
            maker = made.get(node)
            if maker and (of_the_test or maker["args"][_THREAD] != about[_THREAD]):
                op["args"] = maker["args"]
            last = op
        elif last and op["name"].endswith(_ACCUMULATES):  # which copies an ill laid out gradient
            op["args"] = last["args"]
        elif _NUMBER in about:  # it may make a node, for a second backward
            made[about[_NUMBER]] = next(reversed(running.around(op["ts"])), None)


def _activity(event: Event, ops: list[Event], marks: list[Event], placed: bool) -> Activity:
    torchs = [op["name"] for op in ops if op["name"].startswith("aten::")] if placed else []
    nodes = [node for op in ops if (node := _node(op)) is not None]
    is_kernel = event["cat"] == "kernel"
    kernel = re.split(r"[<(]", _DECORATION.sub("", event["name"]))[0].strip()[:200]
    return Activity(
        name=torchs[-1] if torchs else kernel,
        kernel=kernel,
        own=is_kernel and not torchs and not _TORCHS.search(kernel),
        start=event["ts"],
        us=event["dur"],
        launch=event["args"].get("correlation", 0),
        span=int(marks[0]["name"].removeprefix(MARK)) if marks else None,
        node=nodes[-1] if nodes else None,
        stream=event["tid"],
    )
