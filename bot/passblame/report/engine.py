"""Jinja, set up so that every value is escaped unless a filter here has done so."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment

from passblame.report import escape
from passblame.report.compiled import CompiledTemplates
from passblame.report.escape import Safe

Values = Mapping[str, Any]


class TooLong(Exception):
    pass


class _Environment(ImmutableSandboxedEnvironment):
    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        # A macro's values were escaped as it wrote them.
        return Safe(result.lstrip(" ")) if isinstance(function, Macro) else result


def _line(value: str) -> str:
    """Joins lines, so that a template can give each clause and condition a line of its own."""
    lines = [stripped for line in value.split("\n") if (stripped := line.strip())]
    joined = "".join(line if line[0] in ".,:;)" else f" {line}" for line in lines).lstrip()
    return Safe(joined) if isinstance(value, Safe) else joined


def _count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _commit(value: object) -> str:
    return str(value)[:7] if re.fullmatch("[0-9a-f]{40,64}", str(value)) else str(value)


def _indented(value: object, language: str = "") -> Safe:
    return Safe("\n".join(f"    {line}".rstrip() for line in escape.block(value).split("\n")))


def _excerpt(value: str, lines: int, width: int = 200) -> str:
    """The first lines, or with a negative number the last."""
    found = value.strip("\n").split("\n")
    if len(found) > abs(lines):
        found = [*found[:lines], "…"] if lines > 0 else ["…", *found[lines:]]
    return "\n".join(escape.clip(line, width) for line in found)


def environment(markdown: bool, loader: jinja2.BaseLoader) -> jinja2.Environment:
    def plain(value: object) -> Safe:
        return Safe(escape.one_line(value))

    def finalize(value: object) -> Safe:
        if isinstance(value, Safe):
            return value
        return (escape.text if markdown else plain)("" if value is None else value)

    code = escape.code if markdown else plain
    made = _Environment(
        loader=loader,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )

    def join(items: Iterable[object], between: str = "") -> Safe:
        return Safe(str(between).join(map(finalize, items)))

    filters: dict[str, Callable[..., object]] = {
        "code": code,
        "prose": escape.prose if markdown else plain,
        "fence": escape.fence if markdown else _indented,
        "link": escape.link if markdown else lambda label, url: plain(url or label),
        "commit": lambda value: code(_commit(value)),
        "clip": lambda value, most: escape.clip(str(value), most),
        "count": _count,
        "number": lambda number: f"{number:,}",
        "excerpt": _excerpt,
        "join": join,
        "line": _line,
        "row": lambda value: _line(value) + "\n" if value.strip() else "",
        "paragraph": lambda value: _line(value) + "\n\n" if value.strip() else "",
    }
    made.filters.update(filters)
    return made


def packaged(name: str) -> str | None:
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*(\.\w+)+", name):
        return None
    path = files("passblame").joinpath("templates", *name.split("/"))
    return path.read_text(encoding="utf-8") if path.is_file() else None


def is_markdown(name: str) -> bool:
    return ".md." in name


@cache
def our_environment(markdown: bool) -> jinja2.Environment:
    made = environment(markdown, jinja2.FunctionLoader(packaged))
    made.bytecode_cache = CompiledTemplates("markdown" if markdown else "text")
    return made


def load_ours(*folders: str) -> None:
    """Compiles these folders' templates now, so that no later render has to."""
    for folder in folders:
        for file in files("passblame").joinpath("templates", folder).iterdir():
            # One that names neither kind holds macros, which both kinds import.
            for markdown, other in ((True, ".txt."), (False, ".md.")):
                if other not in file.name:
                    our_environment(markdown).get_template(f"{folder}/{file.name}")


@cache
def uses(name: str) -> frozenset[str]:
    """One of our templates, and all that it includes or imports."""
    found = re.findall(r'{%-? *(?:include|import|from|extends) +"([^"]+)"', packaged(name) or "")
    return frozenset({name}).union(*map(uses, found))


def scope(values: Values, level: Values) -> Values:
    """Each value under its own name, and all as `report`, for handing to an imported macro."""
    return {"report": values, **values, **level}


def fit(template: jinja2.Template, values: Values, levels: Sequence[Values], budget: int) -> str:
    """Render at the first level of detail that stays within the budget, in UTF-8 bytes."""
    for level in levels:
        pieces, size = [], 0
        for piece in template.generate(scope(values, level)):
            pieces.append(piece.encode(errors="replace"))
            size += len(pieces[-1])
            if size > budget:
                break
        else:
            return b"".join(pieces).decode()
    raise TooLong(f"it writes more than {budget:,} bytes")
