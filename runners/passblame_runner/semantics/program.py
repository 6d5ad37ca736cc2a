"""Translates a module, once, into closures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from passblame_runner.collector import collector_paused
from passblame_runner.semantics.hints import checked
from passblame_runner.semantics.ir.locations import unquote
from passblame_runner.semantics.ir.parser import parse
from passblame_runner.semantics.ir.tree import Module
from passblame_runner.semantics.ir.types import in_tensor_memory, read_type
from passblame_runner.semantics.model import NotJudged, ParseError
from passblame_runner.semantics.nodes import Function, Node
from passblame_runner.semantics.ops import BUILDERS, is_pure
from passblame_runner.semantics.regions import TERMINATORS, Meaning, Region

_ATOMICS = {"tt.atomic_cas", "tt.atomic_load", "tt.atomic_poll", "tt.atomic_rmw"}


@contextmanager
def refusing_malformed_ir() -> Iterator[None]:
    """No verifier runs here, so ill-typed IR shows as an error of Python's or numpy's."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ParseError:
        raise
    except MemoryError as error:
        raise NotJudged("it needs more memory than there is") from error
    except RecursionError as error:
        raise NotJudged("its calls nest too deeply") from error
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        detail = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        raise NotJudged(f"the executor cannot follow this module ({detail})") from error


class Program:
    """A module that is ready to be executed any number of times."""

    def __init__(
        self, module: Module, adapt: Callable[[Node, Meaning], Meaning] = lambda node, same: same
    ) -> None:
        self._adapt = adapt
        self.module = module
        self.aliases = module.aliases
        self.ctas, self.warps = (
            int(module.root.attributes.get(f'"ttg.num-{what}"', "1").split(":")[0])
            for what in ("ctas", "warps")
        )
        self._definitions = {
            unquote(op.properties.get("sym_name", '""')): op
            for op in module.walk()
            if op.name == "tt.func" and op.regions and op.regions[0]
        }
        public = [
            name
            for name, op in self._definitions.items()
            if op.properties.get("sym_visibility", '"public"') == '"public"'
        ]
        if not public:
            raise NotJudged("the module has no public function")
        self._functions: dict[str, Function] = {}
        self._unknown: set[str] = set()
        self.entry = self.function(public[0])
        if self._unknown:
            names = tuple(sorted(self._unknown))
            raise NotJudged(f"unsupported: {', '.join(names)}", names)
        self.parameters = [read_type(a.type) for a in self.entry.op.regions[0][0].arguments]
        nodes = [node for function in self._functions.values() for node in function.walk()]
        types = (read_type(text) for node in nodes for text in node.op.result_types)
        self.largest_tensor = max((type.size for type in types if not type.handle), default=1)
        # Whether what an instance computes may depend on when the others run.
        self.order_matters = any(
            _observes(node)
            or node.op.name in ("tt.atomic_cas", "tt.atomic_poll")
            or node.text("atomic_rmw_op") == _EXCHANGE
            for node in nodes
        )
        self.may_wait = self.order_matters and any(self.waits(node) for node in nodes)

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self._definitions:
                raise ParseError(f"the function {name} is called but not defined")
            function = self._functions[name] = Function(self._definitions[name], self, is_pure)
            function.region = Region(function.bodies, self._translate)
        return self._functions[name]

    def regions(self, node: Node) -> list[Region]:
        return [Region(bodies, self._translate) for bodies in node.bodies]

    @cached_property
    def reinterpreted(self) -> set[bool]:
        """Whether it is tensor memory, for each view that an op gives another type or layout."""
        ops = (op for op in self.module.walk() if op.name == "ttg.memdesc_reinterpret")
        return {in_tensor_memory(op.result_types[0]) for op in ops}

    def callee(self, node: Node) -> Function:
        name = (node.text("callee") or "").removeprefix("@")
        return self.function(unquote(name) if name.startswith('"') else name)

    def waits(self, node: Node) -> bool:
        """Whether this may be a loop that spins until another instance writes."""
        if node.op.name not in ("scf.while", "tt.atomic_poll"):
            return False
        pending, seen = list(node.walk()), set()
        while pending:
            inner = pending.pop()
            if _observes(inner) or inner.op.name == "tt.atomic_poll":
                return True
            if inner.op.name == "tt.call" and (callee := self.callee(inner)) not in seen:
                seen.add(callee)
                pending.extend(callee.walk())
        return False

    def _translate(self, node: Node) -> Meaning:
        name = node.op.name
        if name not in BUILDERS:
            inner = {inner.op.name for inner in node.walk()}
            self._unknown |= inner - BUILDERS.keys() - TERMINATORS or {name}
            return _never_run
        node.regions = self.regions(node)
        try:
            return self._adapt(node, checked(node, BUILDERS[name](node)))
        except NotJudged as error:
            if not error.ops:
                raise
            self._unknown.update(error.ops)
            return _never_run


_EXCHANGE = "10 : i32"


def _observes(node: Node) -> bool:
    """Whether the op's result, which is used, tells of other instances' progress."""
    return (node.op.name in _ATOMICS or node.flag("isVolatile")) and bool(node.users)


def _never_run(*_: object) -> None:
    raise NotJudged("an unknown op was reached")


@collector_paused()
def load(text: str) -> Program:
    """Raises ParseError, or NotJudged with the name of every op that is not known."""
    module = parse(text)
    with refusing_malformed_ir():
        return Program(module)
