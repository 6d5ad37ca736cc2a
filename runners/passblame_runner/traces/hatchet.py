"""Reads Proton's tree (`*.hatchet`), which keeps sums and no single events."""

import math
from collections.abc import Iterator
from typing import Any

from passblame_runner.traces.model import Clock, Tool, Total, Trace, TraceError

Node = dict[str, Any]
MAX_DEPTH = 400  # Python's call stack can be the tree's trunk
_TIME = "time (ns)"


def is_hatchet(document: Any) -> bool:
    return isinstance(document, list) and any(map(_is_node, document[:2]))


def read_hatchet(document: list[Any]) -> Trace:
    scopes: list[Total] = []
    kernels: list[Total] = []
    pending = [(node, 0) for node in document if _is_node(node)]
    while pending:
        node, depth = pending.pop()
        name, metrics = str(node["frame"]["name"]), node.get("metrics") or {}
        if _TIME in metrics:
            time = _amount(metrics[_TIME])
            kernels.append(Total(name, None, int(_amount(metrics.get("count", 1))), time, time))
        for child in _children(node, depth):
            if "cycles" in (child.get("metrics") or ()):
                scopes += _scopes(name, child, depth + 1)
            else:
                pending.append((child, depth + 1))
    if scopes:
        return Trace(Tool.PROTON, Clock.CYCLES, totals=tuple(scopes))
    return Trace(Tool.PROTON, totals=tuple(total for total in kernels if total.count))


def _scopes(kernel: str, node: Node, depth: int) -> Iterator[Total]:
    """A scope's cycles are summed over warps, and `normalized_cycles` is that for one warp."""
    metrics, children = node["metrics"], _children(node, depth)
    cycles = _amount(metrics.get("cycles", 0))
    each = _amount(metrics.get("normalized_cycles", cycles))
    inside = sum(_amount(child["metrics"].get("cycles", 0)) for child in children)
    warps = max(round(cycles / each), 1) if each else 1
    yield Total(kernel, str(node["frame"]["name"]), warps, cycles, max(cycles - inside, 0))
    for child in children:
        yield from _scopes(kernel, child, depth + 1)


def _children(node: Node, depth: int) -> list[Node]:
    if depth > MAX_DEPTH:
        raise TraceError(f"its tree is more than {MAX_DEPTH} levels deep")
    return list(node.get("children") or ())


def _is_node(value: Any) -> bool:
    return isinstance(value, dict) and "frame" in value and "metrics" in value


def _amount(value: Any) -> float:
    if not math.isfinite(amount := float(value)) or not 0 <= amount < 1 << 63:
        raise ValueError(f"{value!r:.40} stands where a time or a count belongs")
    return amount
