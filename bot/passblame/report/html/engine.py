"""Jinja for HTML. Its filters have the names of the comment's, so both share their phrases."""

import base64
import hashlib
import re
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from passblame.report import engine, escape

Values = dict[str, Any]

MAX_BLOCK = 100_000  # characters
_NAME = re.compile(r"(?<![^\s(])`([^`\s][^`]*)`(?![^\s.,;:)'])")
_WEB = re.compile(r"https?://[!-~]+")
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def render(name: str, values: Mapping[str, Any]) -> str:
    return _environment().get_template(f"pages/{name}.html.j2").render(values)


@cache
def style() -> Markup:
    return Markup(engine.packaged("pages/style.css"))


@cache
def policy() -> str:
    """The Content-Security-Policy of a served page: no script, and no style but that sheet."""
    digest = base64.b64encode(hashlib.sha256(style().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; frame-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


def _shown(value: object) -> object:
    """Jinja escapes the result. This spells out what would be invisible, or reorder the text."""
    if value is None:
        return ""
    return value if isinstance(value, Markup) else escape.one_line(value)


def _code(value: object) -> Markup:
    return Markup("<code>{}</code>").format(escape.one_line(value))


def _prose(value: object) -> Markup:
    parts = _NAME.split(escape.one_line(value).strip())
    return Markup().join(_code(part) if at % 2 else part for at, part in enumerate(parts))


def _link(label: object, url: object) -> Markup:
    """For an address that others gave us. The label alone, unless it is plainly on the web."""
    if not isinstance(url, str) or not _WEB.fullmatch(url):
        return Markup.escape(_shown(label))
    return Markup('<a href="{}">{}</a>').format(url, _shown(label))


def _lines(value: object) -> str:
    return escape.clip(escape.printable(str(value)[: 2 * MAX_BLOCK]), MAX_BLOCK).strip("\n")


def _fence(value: object, language: str = "") -> Markup:
    """A block that may scroll takes the focus, so that a keyboard can scroll it."""
    if language != "diff":
        return Markup('<pre class="{}" tabindex="0">{}</pre>').format(language, _lines(value))
    lines = str(Markup.escape(_lines(value))).split("\n")
    spans = (f'<span class="{_DIFF_CLASSES.get(line[:1], "")}">{line}\n</span>' for line in lines)
    return Markup(f'<pre class="diff" tabindex="0"><code>{"".join(spans)}</code></pre>')


def _join(items: Iterable[object], between: str = "") -> Markup:
    return Markup.escape(between).join(Markup.escape(_shown(each)) for each in items)


def _utc(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(form, time.gmtime(seconds))


@cache
def _environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.FunctionLoader(engine.packaged),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    plain = engine.our_environment(markdown=False).filters

    def line(value: object) -> Markup:
        return Markup(plain["line"](str(Markup.escape(value))))

    def paragraph(value: object) -> Markup:
        return Markup("<p>{}</p>\n").format(text) if (text := line(value)) else Markup()

    own = {name: each for name, each in plain.items() if name not in made.filters}
    made.filters |= own | {
        "count": plain["count"],
        "code": _code,
        "prose": _prose,
        "link": _link,
        "fence": _fence,
        "join": _join,
        "commit": lambda value: _code(plain["commit"](value)),
        "line": line,
        "row": paragraph,
        "paragraph": paragraph,
        "utc": _utc,
    }
    made.globals["style"] = style()
    return made
