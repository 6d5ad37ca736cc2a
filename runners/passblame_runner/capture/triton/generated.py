"""Tells whose a kernel is: the user's, `torch.compile`'s or Helion's, and for which line."""

import linecache
import os
import re
import sys
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime.jit import JITFunction

from passblame_runner.compilers import torch_names
from passblame_runner.compilers.torch_names import Function, Name
from passblame_runner.recording.generation import Generation
from passblame_runner.records import TORCH_COMPILE, Location

MAX_OPERATORS = 30
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_RESUMED = re.compile(r"^(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)+$")
_HELION_LINE = re.compile(r"\s*# src\[(.+):(\d+)\]: (.*)")
_HELION_KERNEL = "_helion_"
# What Triton's releases keep of where a function stands.
_PLACE = re.compile(r"raw_src|starting_line_number|file_name|def_file_\w+")


@dataclass(frozen=True)
class Whose:
    name: str
    location: Location | None
    generation: Generation | None = None


@dataclass(frozen=True)
class _Fusion:
    function: str = ""
    location: Location | None = None
    operators: tuple[str, ...] = ()


class _Running(threading.local):
    fusions: dict[str, _Fusion] | None = None


class Owners:
    def __init__(self) -> None:
        # By the names of kernels, which each graph numbers anew.
        self._compiling: dict[str, _Fusion] = {}
        self._running = _Running()
        self._copied: dict[str, Any] = {}  # the user's kernels and helpers, by their text
        self._generated: WeakKeyDictionary[Any, Generation] = WeakKeyDictionary()

    def install(self) -> None:
        Name.DEFINE_KERNEL.wrap(self._define)
        Name.GRAPH_NEW.wrap(self._keep_with_graph)
        Name.GRAPH_CALL.wrap(self._run_graph)
        Name.COPY_KERNEL.wrap(self._note_copy)
        Name.TUNER_COMPILE.wrap(self._place_copies)

    def of(self, jit: Any) -> Whose:
        function = jit.fn
        module, name = function.__module__ or "", function.__qualname__
        if not module.startswith(torch_names.GENERATED_MODULES):
            return Whose(f"{module}.{name}", _definition(function))
        if function not in self._generated:
            self._generated[function] = _generation(jit)
        generation = self._generated[function]
        if generation.by != TORCH_COMPILE:
            file = Path(generation.origin.path).stem if generation.origin else "helion"
            name = f"{file}.{name.removeprefix(_HELION_KERNEL)}"
            return Whose(name, generation.origin, generation)
        fusion = (self._running.fusions or {}).get(name) or self._compiling.get(name, _Fusion())
        if (generation.origin, generation.operators) != (fusion.location, fusion.operators):
            generation = replace(generation, origin=fusion.location, operators=fusion.operators)
            self._generated[function] = generation
        parts = TORCH_COMPILE, fusion.function, re.sub(r"_\d+$", "", name)
        return Whose(".".join(filter(None, parts)), fusion.location, generation)

    def _define(self, original: Function, own: Any, text: str, nodes: Any, *rest: Any) -> Any:
        name = original(own, text, nodes, *rest)
        # One kernel may hold several groups of nodes, as for `foreach`.
        leaves = [leaf for node in nodes for leaf in getattr(node, "get_nodes", list)()]
        self._compiling[name] = _fusion(Name.ORIGINS.find()(leaves))
        return name

    def _keep_with_graph(self, original: Function, graph: Any, *args: Any, **kwargs: Any) -> None:
        original(graph, *args, **kwargs)
        graph.passblame_fusions, self._compiling = self._compiling, {}

    def _run_graph(self, original: Function, graph: Any, *args: Any) -> Any:
        __tracebackhide__ = True
        outer, self._running.fusions = self._running.fusions, vars(graph).get("passblame_fusions")
        try:
            return original(graph, *args)
        finally:
            self._running.fusions = outer

    def _note_copy(self, original: Function, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        found = [kernel]
        for each in found:
            self._copied[each.src.strip()] = each
            named = map(each.fn.__globals__.get, each.fn.__code__.co_names)
            found += [x for x in named if isinstance(x, JITFunction) and x not in found]
        return original(kernel, *args, **kwargs)

    def _place_copies(self, original: Function, tuner: Any, *args: Any, **kwargs: Any) -> None:
        """Inductor compiles a copy of a user's kernel. The copy runs, under the original's name."""
        for copy in (tuner.fn, *tuner.fn.fn.__globals__.values()):
            own = isinstance(copy, JITFunction) and self._copied.get(copy.src.strip())
            if own and (copy.fn.__module__ or "").startswith(torch_names.GENERATED_MODULES):
                vars(copy).update({k: v for k, v in vars(own).items() if _PLACE.fullmatch(k)})
                code = own.fn.__code__
                place = {"co_filename": code.co_filename, "co_firstlineno": code.co_firstlineno}
                copy.fn.__code__ = copy.fn.__code__.replace(**place)
                copy.fn.__module__, copy.fn.__qualname__ = own.fn.__module__, own.fn.__qualname__
        original(tuner, *args, **kwargs)


def _fusion(origins: Any) -> _Fusion:
    """The last of its operators with a line of the user's is the one whose result it stores."""
    nodes = [each for each in origins if each.op == "call_function"]
    if len({each.graph for each in nodes}) == 1:
        nodes.sort()
    operators = (each.meta.get("original_aten") or each.target for each in nodes)
    names = dict.fromkeys(str(getattr(each, "overloadpacket", each)) for each in operators)
    named = tuple(name for name in names if not name.startswith("<"))[:MAX_OPERATORS]
    library = os.path.join(os.path.dirname(sys.modules["torch"].__file__ or ""), "")
    whole = nodes[0].graph.nodes if nodes else ()  # Inductor's own nodes have no line
    for node in (*reversed(nodes), *reversed(whole)):
        for path, line, function in reversed(_FRAME.findall(node.meta.get("stack_trace") or "")):
            if not path.startswith((library, "<")):
                function = _RESUMED.sub(r"\1", function).strip("<>")
                return _Fusion(function, Location(path, int(line)), named)
    return _Fusion(operators=named)


def _generation(jit: Any) -> Generation:
    definition = _definition(jit.fn)
    if not jit.fn.__name__.startswith(_HELION_KERNEL):
        return Generation(TORCH_COMPILE, jit.src, definition)
    origins: dict[int, Location] = {}
    place, in_comment = None, False
    for at, text in enumerate(jit.src.split("\n")):
        comment = _HELION_LINE.fullmatch(text)
        if comment and not in_comment:
            place = _file_with(comment[1], int(comment[2]), comment[3]) or place
        in_comment = text.lstrip().startswith("#")
        origins |= {at: place} if place else {}
    return Generation("Helion", jit.src, definition, next(iter(origins.values()), None), origins)


def _file_with(name: str, line: int, text: str) -> Location | None:
    """Helion's comments give no folder. It has just read the file."""
    named = (path for path in list(linecache.cache) if os.path.basename(path) == name)
    paths = (path for path in named if linecache.getline(path, line).strip() == text.strip())
    return next((Location(path, line) for path in paths), None)


def _definition(function: Any) -> Location:
    """The `def` line, past the decorators."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename)
    for line in range(code.co_firstlineno, len(lines) + 1):
        if lines[line - 1].lstrip().startswith("def "):
            return Location(code.co_filename, line)
    return Location(code.co_filename, code.co_firstlineno)
