"""A module as a plain tree that may be edited, and its way back to text.

Attributes, types, locations and aliases are kept as the text that was read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

# Name to value. A unit attribute, such as `allow_reorder`, has the empty string for its value.
Attributes = dict[str, str]


@dataclass(eq=False)
class BlockArgument:
    name: str
    type: str
    location: str = ""


@dataclass(eq=False)
class Block:
    label: str = ""  # `^bb0`; an entry block with no arguments may have none
    arguments: list[BlockArgument] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    name: str
    results: list[str] = field(default_factory=list)  # as uses spell them: `%a`, `%b#0`, `%b#1`
    operands: list[str] = field(default_factory=list)
    result_types: list[str] = field(default_factory=list)
    operand_types: list[str] = field(default_factory=list)
    properties: Attributes = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)
    regions: list[list[Block]] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)
    location: str = ""  # `loc(#loc3)`

    def walk(self) -> Iterator["Op"]:
        """This op and every op inside it, in the order of the text."""
        yield self
        for region in self.regions:
            for block in region:
                for op in block.ops:
                    yield from op.walk()


@dataclass(eq=False)
class Module:
    root: Op  # the `builtin.module`
    aliases: dict[str, str] = field(default_factory=dict)  # `#blocked` to its text

    def walk(self) -> Iterator[Op]:
        return self.root.walk()


def to_text(module: Module) -> str:
    """Generic form, which both `parse` and Triton read back."""
    lines = [f"{name} = {text}\n" for name, text in module.aliases.items()]
    _print_op(module.root, "", lines)
    return "".join(lines)


def _print_op(op: Op, indent: str, out: list[str]) -> None:
    out.append(indent)
    if op.results:
        out.append(f"{_result_groups(op.results)} = ")
    out.append(f'"{op.name}"({", ".join(op.operands)})')
    if op.successors:
        out.append(f"[{', '.join(op.successors)}]")
    if op.properties:
        out.append(f" <{_dictionary(op.properties)}>")
    for number, region in enumerate(op.regions):
        out.append(", {\n" if number else " ({\n")
        for block in region:
            _print_block(block, indent, out)
        out.append(indent + "}")
    if op.regions:
        out.append(")")
    if op.attributes:
        out.append(f" {_dictionary(op.attributes)}")
    results = ", ".join(op.result_types)
    if len(op.result_types) != 1 or results.startswith("("):
        results = f"({results})"
    out.append(f" : ({', '.join(op.operand_types)}) -> {results} {op.location}".rstrip() + "\n")


def _print_block(block: Block, indent: str, out: list[str]) -> None:
    if block.label or block.arguments:
        arguments = ", ".join(f"{a.name}: {a.type} {a.location}".rstrip() for a in block.arguments)
        label = block.label or "^bb0"
        out.append(f"{indent}{label}({arguments}):\n" if arguments else f"{indent}{label}:\n")
    for op in block.ops:
        _print_op(op, indent + "  ", out)


def _result_groups(results: list[str]) -> str:
    groups = [(name, len(list(same))) for name, same in groupby(r.split("#")[0] for r in results)]
    return ", ".join(name if count == 1 else f"{name}:{count}" for name, count in groups)


def _dictionary(attributes: Attributes) -> str:
    entries = (f"{name} = {value}" if value else name for name, value in attributes.items())
    return "{" + ", ".join(entries) + "}"
