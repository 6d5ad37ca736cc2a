"""Jinja's one set-up. A template's name gives its flavour, which escapes every value in it."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment

from passblame.templating import filters, html
from passblame.templating.compiled import CompiledTemplates
from passblame.templating.escape import Safe

Values = Mapping[str, Any]


class Flavour(Enum):
    TEXT = auto()
    MARKDOWN = auto()
    HTML = auto()
    VERBATIM = auto()  # for `init` and `doctor`, which write the user's own values back whole

    @classmethod
    def of(cls, name: str) -> "Flavour":
        if name.startswith("setup/"):
            return cls.VERBATIM
        return cls.HTML if ".html" in name else cls.MARKDOWN if ".md." in name else cls.TEXT


_FINALIZE = {
    Flavour.TEXT: filters.as_text,
    Flavour.MARKDOWN: filters.as_markdown,
    Flavour.HTML: html.shown,
}
_FILTERS = {
    Flavour.TEXT: filters.TEXT,
    Flavour.MARKDOWN: filters.MARKDOWN,
    Flavour.HTML: html.FILTERS,
}


class TooLong(Exception):
    pass


class _Sandbox(ImmutableSandboxedEnvironment):
    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        # A macro's values were escaped as it wrote them.
        return Safe(result.lstrip(" ")) if isinstance(function, Macro) else result


def environment(flavour: Flavour, loader: jinja2.BaseLoader) -> jinja2.Environment:
    # A repository can replace only text and Markdown, and pages render faster with no sandbox.
    replaceable = flavour in (Flavour.TEXT, Flavour.MARKDOWN)
    made = (_Sandbox if replaceable else jinja2.Environment)(
        loader=loader,
        autoescape=flavour is Flavour.HTML,
        finalize=_FINALIZE.get(flavour),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=flavour is not Flavour.HTML,
        auto_reload=False,
    )
    made.filters |= filters.SHARED | _FILTERS.get(flavour, {})
    return made


def packaged(name: str) -> str | None:
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*(\.\w+)+", name):
        return None
    path = files("passblame").joinpath("templates", *name.split("/"))
    return path.read_text(encoding="utf-8") if path.is_file() else None


@cache
def _ours(flavour: Flavour) -> jinja2.Environment:
    made = environment(flavour, jinja2.FunctionLoader(packaged))
    made.bytecode_cache = CompiledTemplates(flavour.name)
    return made


def template(name: str) -> jinja2.Template:
    return _ours(Flavour.of(name)).get_template(name)


def load_ours(*folders: str) -> None:
    """Compiles these folders' templates now, so that no later render has to."""
    for folder in folders:
        for file in files("passblame").joinpath("templates", folder).iterdir():
            # One that names neither kind holds macros, which both kinds import.
            for flavour, other in ((Flavour.MARKDOWN, ".txt."), (Flavour.TEXT, ".md.")):
                if other not in file.name:
                    _ours(flavour).get_template(f"{folder}/{file.name}")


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
