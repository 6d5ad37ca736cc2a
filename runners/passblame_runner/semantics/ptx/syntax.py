"""Reads PTX text into functions, scopes and instructions. It gives operands no meaning."""

import re
from dataclasses import dataclass, field
from typing import NoReturn

from passblame_runner.semantics.model import ParseError

MAX_CHARACTERS = 64 << 20
MAX_DEPTH = 64  # of scopes
MAX_VARIABLE_BYTES = 1 << 20

NAME = r"[A-Za-z_$%][\w$]*"
_INLINE = re.compile(r"// begin inline asm.*?(?:// end inline asm|\Z)", re.DOTALL)
_POSITION = re.compile(r"\.loc[ \t][^\n]*")
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TOP = re.compile(
    r"\s*(?:\.(?P<line>file|version|target|address_size)\b(?P<rest>[^\n]*)"
    r"|\.section[^{]*\{[^}]*\}|(?P<head>[^{;=]+)(?P<end>\{|;|=[^;]*;)|\Z)"
)
_INSIDE = re.compile(
    r"\s*(?:(?P<brace>[{}])|\.loc[ \t](?P<position>[^\n]*)|(?P<label>[\w$]+)\s*:(?!:)"
    r"|(?P<statement>[^;]*);)"
)
_FUNCTION = re.compile(
    rf"(?:\.(?:visible|extern|weak)\s+)*\.(entry|func)\s*(?:\(([^()]*)\)\s*)?({NAME})\s*"
    r"(?:\(([^()]*)\))?([^()]*)"
)
_ATTRIBUTE = re.compile(r"\s*\.(align\s+\d{1,6}|\w+)")
_DECLARED = re.compile(rf"\s*({NAME})\s*(?:<(\d{{1,9}})>|\[(\d{{0,9}})\])?\s*")
_TYPE = re.compile(r"pred|(?:bf|[bsuf])(8|16|32|64|128)(x2)?")
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[\w$%]+)\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_OPERAND = re.compile(r"((?:[^,{\[(]|\{[^{}]*\}|\[[^\[\]]*\]|\([^()]*\))*)(?:,|\Z)")
_NUMBERS = re.compile(r"\s*(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})")
_FILE = re.compile(r'\s*(\d{1,9})\s+"([^"]*)"(?:\s+"([^"]*)")?')
_SPACES = ("reg", "param", "local", "shared", "global", "const")


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    space: str
    size: int  # in bytes; 0 for the shared memory that a launch sizes
    align: int
    width: int  # of an element
    initial: str = ""


@dataclass(frozen=True, eq=False)
class Position:
    """In the source."""

    file: int
    line: int
    column: int
    inlined_at: "Position | None" = None
    previous: "Position | None" = None  # the last one in another file


@dataclass(eq=False, slots=True)
class Scope:
    parent: "Scope | None" = None
    registers: dict[str, int] = field(default_factory=dict)  # their bits; 1 for a predicate
    families: dict[str, tuple[int, int]] = field(default_factory=dict)  # count and bits
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)  # the instruction that follows each
    tables: dict[str, list[str]] = field(default_factory=dict)  # of labels, for `brx`


@dataclass(eq=False, slots=True)
class Instruction:
    opcode: str
    operands: list[str]
    guard: str | None
    scope: Scope
    line: int  # of the PTX, from 0
    position: Position | None


@dataclass(eq=False)
class Function:
    name: str
    results: list[Variable]
    parameters: list[Variable]
    directives: str
    scope: Scope
    body: list[Instruction] = field(default_factory=list)


@dataclass
class Module:
    scope: Scope = field(default_factory=Scope)
    functions: dict[str, Function] = field(default_factory=dict)
    entries: list[Function] = field(default_factory=list)
    files: dict[int, str] = field(default_factory=dict)
    target: str = ""


def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        raise ParseError(f"the PTX has over {MAX_CHARACTERS >> 20} Mi characters")
    # LLVM counts the source's lines on through inline assembly, as if it had been written there.
    text = _INLINE.sub(lambda found: _POSITION.sub("", found[0]), text)
    return _Parser(_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)).read()


def split(operands: str) -> list[str]:
    """At the commas outside brackets."""
    if not any(bracket in operands for bracket in "{[("):
        return [each.strip() for each in operands.split(",")] if operands.strip() else []
    parts, at = [], 0
    while at < len(operands):
        if (found := _OPERAND.match(operands, at)) is None:
            raise ParseError(f"cannot read the operands {operands.strip()[:60]!r}")
        parts.append(found[1].strip())
        at = found.end()
    return parts


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._line, self._counted = 0, 0
        self._module = Module()
        self._position: Position | None = None
        self._positions: dict[tuple[int, ...], Position] = {}

    def read(self) -> Module:
        module = self._module
        while self._at < len(self._text):
            found = self._next(_TOP)
            if found["line"] == "target":
                module.target = found["rest"].split(",")[0].strip()
            elif found["line"] == "file" and (file := _FILE.match(found["rest"])):
                module.files[int(file[1])] = "/".join(filter(None, file.groups()[1:]))
            elif found["head"] and (header := _FUNCTION.fullmatch(found["head"].strip())):
                if found["end"] == "{":
                    self._function(header)
            elif found["head"]:
                self._declare(module.scope, found["head"], found["end"].strip("=;{} \t\n"))
        return module

    def _next(self, pattern: re.Pattern[str]) -> re.Match[str]:
        found = pattern.match(self._text, self._at) or self._fail("it ends too early")
        self._at = found.end()
        return found

    def _here(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fail(self, why: str) -> NoReturn:
        raise ParseError(f"line {self._here() + 1} of the PTX: {why}")

    def _function(self, header: re.Match[str]) -> None:
        outer = Scope(self._module.scope)
        results, parameters = (
            [one for each in split(listed or "") for one in self._declare(outer, each)]
            for listed in (header[2], header[4])
        )
        function = Function(header[3], results, parameters, header[5], Scope(outer))
        self._module.functions[function.name] = function
        self._module.entries += [function] * (header[1] == "entry")
        scopes, label, self._position = [function.scope], "", None
        while scopes:
            found, scope = self._next(_INSIDE), scopes[-1]
            if found["statement"]:
                self._statement(function, scope, found["statement"], label)
            elif found["position"]:
                self._locate(found["position"])
            elif found["label"]:
                scope.labels[label := found["label"]] = len(function.body)
            elif found["brace"] == "}":
                scopes.pop()
            elif found["brace"]:
                if len(scopes) > MAX_DEPTH:
                    self._fail(f"scopes nest over {MAX_DEPTH} deep")
                scopes.append(Scope(scope))

    def _statement(self, function: Function, scope: Scope, text: str, label: str) -> None:
        if found := _INSTRUCTION.match(text):
            guard, opcode, operands = found.groups()
            made = Instruction(opcode, split(operands), guard, scope, self._here(), self._position)
            function.body.append(made)
        elif text.startswith(".branchtargets"):
            scope.tables[label] = split(text.removeprefix(".branchtargets"))
        elif not text.startswith(".pragma"):
            self._declare(scope, text)

    def _locate(self, text: str) -> None:
        own, _, caller = text.partition("inlined_at")
        here, there = (
            tuple(map(int, found.groups())) if (found := _NUMBERS.match(each)) else ()
            for each in (own, caller)
        )
        if here and here[1]:
            last = self._position
            previous = last and (last.previous if last.file == here[0] else last)
            outer = self._positions.get(there) or (Position(*there[:3]) if there else None)  # type: ignore[arg-type]
            self._position = Position(here[0], here[1], here[2], outer, previous)
            self._positions[here] = self._position

    def _declare(self, scope: Scope, text: str, initial: str = "") -> list[Variable]:
        at, spaces, bits, align = 0, [], 0, 0
        while found := _ATTRIBUTE.match(text, at):
            word, at = found[1], found.end()
            if kind := _TYPE.fullmatch(word):
                bits = int(kind[1] or 1) * (2 if kind[2] else 1)
            elif word.split()[0] == "align" and word != "align":
                align = align if "ptr" in spaces else int(word.split()[1])
            elif word in (*_SPACES, "ptr"):
                spaces.append(word)
            elif word not in ("visible", "extern", "weak", "common"):
                self._fail(f"unknown directive .{word[:40]}")
        names = [_DECLARED.fullmatch(each) for each in text[at:].split(",")]
        if not bits or not spaces or not all(names):
            self._fail(f"cannot read {text.strip()[:60]!r}")
        made = []
        for name, count, length in (each.groups() for each in names if each):
            if spaces[0] == "reg" and count:
                scope.families[name] = int(count), bits
            elif spaces[0] == "reg":
                scope.registers[name] = bits
            else:
                width = max(bits // 8, 1)
                size = width * (1 if length is None else int(length or 0))
                if size > MAX_VARIABLE_BYTES:
                    self._fail(f"`{name[:60]}` has over {MAX_VARIABLE_BYTES >> 20} MiB")
                made.append(Variable(name, spaces[0], size, align or width, width, initial))
                scope.variables[name] = made[-1]
        return made
