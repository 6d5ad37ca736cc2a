"""The places in a file of the suite that a rule may change, and the text around them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

# The text that takes each node's place. Text is spliced, since `ast.unparse` varies with Python.
Edit = dict[ast.AST, str]


@dataclass(frozen=True)
class Site:
    node: ast.AST
    parent: ast.AST
    function: ast.FunctionDef
    lines: list[str]

    @property
    def in_kernel(self) -> bool:
        return bool(self.function.decorator_list)

    def text(self, node: ast.AST) -> str:
        start, end = span(self.lines, node)
        return "".join(self.lines)[start:end]

    def calls(self, *names: str) -> bool:
        return isinstance(self.node, ast.Call) and self.text(self.node.func) in names

    def calls_method(self, name: str) -> bool:
        return isinstance(self.node, ast.Call) and getattr(self.node.func, "attr", "") == name

    def keyword(self, name: str) -> ast.expr | None:
        given = getattr(self.node, "keywords", [])
        return next((keyword.value for keyword in given if keyword.arg == name), None)

    def call_with(self, *extra: str, without: tuple[str, ...] = ()) -> str:
        """This call, with arguments added and keywords left out."""
        kept = [keyword for keyword in self.node.keywords if keyword.arg not in without]
        arguments = [self.text(argument) for argument in [*self.node.args, *kept]]
        return f"{self.text(self.node.func)}({', '.join([*arguments, *extra])})"

    def neighbour(self, step: int) -> ast.stmt | None:
        """The statement that many places on in the same body."""
        body = self.parent.body
        place = body.index(self.node) + step
        return body[place] if 0 <= place < len(body) else None


def span(lines: list[str], node: ast.AST) -> tuple[int, int]:
    # Columns count bytes, which is why the suite is read as ASCII.
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    return start, sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset


def find_sites(source: str) -> Iterator[Site]:
    """Every node of the kernels and their wrappers, in the order of the text. Tests stay whole."""
    lines = source.splitlines(keepends=True)
    for function in ast.parse(source).body:
        if isinstance(function, ast.FunctionDef) and not function.name.startswith("test_"):
            sites = [
                Site(node, parent, function, lines)
                for parent in ast.walk(function)
                for node in ast.iter_child_nodes(parent)
                if isinstance(node, ast.expr | ast.stmt | ast.keyword)
            ]
            yield from sorted(sites, key=lambda site: span(lines, site.node))


def apply(source: str, edit: Edit) -> str:
    lines = source.splitlines(keepends=True)
    for (start, end), text in sorted(
        ((span(lines, node), text) for node, text in edit.items()), reverse=True
    ):
        source = source[:start] + text + source[end:]
    return source
