"""The filters of HTML templates. They have the comment's names, so both share their phrases."""

import re
from collections.abc import Iterable

from markupsafe import Markup

from passblame.templating import escape, filters

MAX_BLOCK = 100_000  # characters
_NAME = re.compile(r"(?<![^\s(])`([^`\s][^`]*)`(?![^\s.,;:)'])")
_WEB = re.compile(r"https?://[!-~]+")
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def shown(value: object) -> object:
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
        return Markup.escape(shown(label))
    return Markup('<a href="{}">{}</a>').format(url, shown(label))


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
    return Markup.escape(between).join(Markup.escape(shown(each)) for each in items)


def _line(value: object) -> Markup:
    return Markup(filters.line(str(Markup.escape(value))))


def _paragraph(value: object) -> Markup:
    return Markup("<p>{}</p>\n").format(text) if (text := _line(value)) else Markup()


FILTERS: filters.Filters = {
    "code": _code,
    "prose": _prose,
    "link": _link,
    "fence": _fence,
    "join": _join,
    "commit": lambda value: _code(filters.commit(value)),
    "line": _line,
    "row": _paragraph,
    "paragraph": _paragraph,
}
