"""Reads generic-form MLIR. Any text gives a module or a ParseError, in linear time."""

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from passblame_runner.semantics.ir.tree import Attributes, Block, BlockArgument, Module, Op
from passblame_runner.semantics.model import ParseError

MAX_CHARACTERS = 64 << 20
MAX_NESTING = 64  # of regions

T = TypeVar("T")

STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_SPACE = re.compile(r"\s*(?://[^\n]*\s*)*")
_NAME = re.compile(r'"[\w$.]+"')
_VALUE = re.compile(r"%[\w$.-]+(?:#\d{1,6})?")
_RESULT = re.compile(r"%[\w$.-]+(?::\d{1,6})?")
_LABEL = re.compile(r"\^[\w$.-]+")
_ALIAS = re.compile(r"[#!][\w$.-]+")
_KEY = re.compile(rf"[\w$.-]+|{STRING}")
_WORD = re.compile(r"[!#]?[\w$.]+")
_PUNCTUATION = re.compile(rf'{STRING}|->|[<>()\[\]{{}},\n"]')
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}


def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        raise ParseError(f"the module is longer than {MAX_CHARACTERS:,} characters")
    return _Parser(text.removeprefix("\ufeff")).module()


class _Parser:
    """`at` always rests on the next character that is neither space nor comment."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.move(0)

    def move(self, to: int) -> None:
        space = _SPACE.match(self.text, to)
        self.at = space.end() if space else to

    def fail(self, expected: str) -> NoReturn:
        line = self.text.count("\n", 0, self.at) + 1
        found = self.text[self.at : self.at + 24].split("\n")[0]
        found = repr(found) if found else "the end"
        raise ParseError(f"line {line}: expected {expected}, found {found}")

    def sees(self, literal: str) -> bool:
        return self.text.startswith(literal, self.at)

    def accept(self, literal: str) -> bool:
        if not self.text.startswith(literal, self.at):
            return False
        self.move(self.at + len(literal))
        return True

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            self.fail(f"`{literal}`")

    def token(self, pattern: re.Pattern[str], what: str) -> str:
        found = pattern.match(self.text, self.at)
        if not found:
            self.fail(what)
        self.move(found.end())
        return found[0]

    def separated(self, item: Callable[[], T], closer: str) -> list[T]:
        if self.accept(closer):
            return []
        items = [item()]
        while self.accept(","):
            items.append(item())
        self.expect(closer)
        return items

    def end_of_nesting(self, start: int, stops: str = "") -> int:
        """The first of `stops` outside all brackets or, with none, the first group's end."""
        open_brackets: list[str] = []
        for found in _PUNCTUATION.finditer(self.text, start):
            mark = found[0]
            if len(mark) > 1:
                continue
            if not open_brackets and mark in stops:
                return found.start()
            if mark in _CLOSERS:
                open_brackets.append(_CLOSERS[mark])
            elif mark not in ",\n":
                if not open_brackets or open_brackets.pop() != mark:
                    self.at = found.start()
                    self.fail("matching brackets and quotes")
                if not open_brackets and not stops:
                    return found.end()
        if open_brackets:
            self.at = len(self.text)
            self.fail(f"`{open_brackets[-1]}`")
        return len(self.text)

    def verbatim(self, end: int, what: str) -> str:
        text = self.text[self.at : end].strip()
        if not text:
            self.fail(what)
        self.move(end)
        return text

    def module(self) -> Module:
        aliases: dict[str, str] = {}
        self.aliases(aliases)
        if not self.sees('"builtin.module"'):
            self.fail('a module in generic form, which starts with `"builtin.module"`')
        root = self.op(0)
        self.aliases(aliases)
        if self.at < len(self.text):
            self.fail("the end of the module")
        return Module(root, aliases)

    def aliases(self, found: dict[str, str]) -> None:
        while self.sees("#") or self.sees("!"):
            name = self.token(_ALIAS, "an alias")
            self.expect("=")
            found[name] = self.verbatim(self.end_of_nesting(self.at, "\n"), "the alias's value")

    def op(self, depth: int) -> Op:
        groups = []
        if self.sees("%"):
            groups = self.separated(lambda: self.token(_RESULT, "a result"), "=")
        op = Op(self.token(_NAME, "an op's name in quotes")[1:-1])
        self.expect("(")
        op.operands = self.separated(lambda: self.token(_VALUE, "an operand"), ")")
        if self.accept("["):
            op.successors = self.separated(lambda: self.token(_LABEL, "a block's label"), "]")
        if self.accept("<"):
            op.properties = self.dictionary()
            self.expect(">")
        if self.accept("("):
            op.regions = self.separated(lambda: self.region(depth + 1), ")")
        if self.sees("{"):
            op.attributes = self.dictionary()
        self.expect(":")
        self.expect("(")
        op.operand_types = self.separated(self.type, ")")
        self.expect("->")
        op.result_types = self.separated(self.type, ")") if self.accept("(") else [self.type()]
        if len(op.operands) != len(op.operand_types):
            self.fail(f"one type for each operand of {op.name}")
        op.results = self.results(groups, op)
        op.location = self.location()
        return op

    def results(self, groups: list[str], op: Op) -> list[str]:
        counted = [(name, int(n or 1)) for name, _, n in (g.partition(":") for g in groups)]
        if groups and sum(count for _, count in counted) != len(op.result_types):
            self.fail(f"one type for each result of {op.name}")
        return [name if n == 1 else f"{name}#{i}" for name, n in counted for i in range(n)]

    def region(self, depth: int) -> list[Block]:
        if depth > MAX_NESTING:
            self.fail(f"at most {MAX_NESTING} nested regions")
        self.expect("{")
        blocks: list[Block] = []
        while not self.accept("}"):
            if self.sees("^"):
                blocks.append(Block(self.token(_LABEL, "a block's label")))
                if self.accept("("):
                    blocks[-1].arguments = self.separated(self.argument, ")")
                self.expect(":")
                continue
            if not blocks:
                blocks.append(Block())
            blocks[-1].ops.append(self.op(depth))
        return blocks

    def argument(self) -> BlockArgument:
        name = self.token(_VALUE, "a block's argument")
        self.expect(":")
        return BlockArgument(name, self.type(), self.location())

    def type(self) -> str:
        word = _WORD.match(self.text, self.at)
        if not word:
            self.fail("a type")
        end = word.end()
        if self.text.startswith("<", end):
            end = self.end_of_nesting(end)
        return self.verbatim(end, "a type")

    def location(self) -> str:
        if not self.sees("loc("):
            return ""
        return self.verbatim(self.end_of_nesting(self.at), "a location")

    def dictionary(self) -> Attributes:
        self.expect("{")
        return dict(self.separated(self.entry, "}"))

    def entry(self) -> tuple[str, str]:
        name = self.token(_KEY, "an attribute's name")
        if not self.accept("="):
            return name, ""
        return name, self.verbatim(self.end_of_nesting(self.at, ",}"), "an attribute's value")
