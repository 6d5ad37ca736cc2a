"""Keeps text from users, tests and compilers as text, in Markdown and in a terminal."""

import re

MAX_INLINE = 1000  # characters of one value in running text
MAX_BLOCK = 20_000

_ANSI = re.compile(r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]")
# Controls, lone surrogates, and what is invisible or reorders the text around it.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e007f]"
)
_MARKER = re.compile(r"<!--(?=\s*passblame)", re.IGNORECASE)

# GitHub finds mentions, references, addresses, emoji and maths after it has read the Markdown, so
# a backslash does not stop it. A code span does.
_WORD = re.compile(r"([^\s<>&`|]+)")
_LIVE = re.compile(
    r"@|\$|#\d|gh-\d|://|www\.|:[\w+-]+:|(?<![0-9a-z])(?=\d*[a-f])[0-9a-f]{7,40}(?![0-9a-z])",
    re.IGNORECASE,
)
# Entities rather than backslashes for HTML's own characters, so that they hold in raw HTML too.
_ESCAPES = str.maketrans(
    {"<": "&lt;", ">": "&gt;", "&": "&amp;"} | {sign: "\\" + sign for sign in "\\`*[]|~"}
)
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+](?![^\W_])|[=#:]))")
_BACKTICKS = re.compile("`+")
_URL = re.compile(r"https?://[\w.~:/?#@!$&+,;=%\[\]-]+", re.ASCII)


class Safe(str):
    """Already escaped. Any operation on it gives a plain `str`, which is escaped again."""

    __slots__ = ()


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: max(most - 1, 0)] + "…"


def printable(text: str) -> str:
    """Drop colour codes, and spell out other characters that would not show as themselves."""
    text = _ANSI.sub("", text.replace("\r\n", "\n"))
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(value: object, most: int = MAX_INLINE) -> str:
    text = printable(str(value)[: 4 * most])
    return clip(text.replace("\n", " ").replace("\t", " "), most)


def text(value: object) -> Safe:
    """Markdown that reads as the value, wherever in a line it stands."""
    parts = _WORD.split(one_line(value).strip())
    for at, part in enumerate(parts):
        if at % 2 and _LIVE.search(part):
            parts[at] = f"`{part}`"
        else:
            parts[at] = _EMPHASIS.sub(r"\\_", part.translate(_ESCAPES))
    return Safe(_BLOCK_START.sub(lambda found: found[0] + "\\", "".join(parts), count=1))


def code(value: object) -> Safe:
    # A pipe in a code span needs a backslash inside a table and must have none outside.
    # Between two spans it is right in both.
    pieces = _MARKER.sub("<!- -", one_line(value)).split("|")
    return Safe("\\|".join(map(_span, pieces)))


def _span(piece: str) -> str:
    if not piece:
        return ""
    longest = max(map(len, _BACKTICKS.findall(piece)), default=0)
    if longest > 32:  # parsers stop matching runs some way above this
        return _span(_BACKTICKS.sub(lambda run: clip(run[0], 32), piece))
    padded = piece.strip(" ") and (piece[0] in "` " or piece[-1] in "` ")
    pad, ticks = " " if padded else "", "`" * (longest + 1)
    return f"{ticks}{pad}{piece}{pad}{ticks}"


def prose(value: object) -> Safe:
    """A message that puts names in backticks, as ours do: those become code spans."""
    line = one_line(value).strip()
    parts = re.split(r"(?<![^\s(])`([^`\s][^`]*)`(?![^\s.,;:?!)'])", line)
    result = ""
    for at, part in enumerate(parts):
        piece: str = code(part) if at % 2 else text(part)
        if not at % 2:
            piece = " " * part.startswith(" ") + piece + " " * part.endswith(" ")
        if result.endswith("`") and piece.startswith("`"):
            return text(line)  # two spans that touch would read as one unclosed run
        result += piece
    return Safe(result)


def block(value: object) -> str:
    """Lines for a fence or a terminal."""
    return clip(printable(str(value)[: 2 * MAX_BLOCK]), MAX_BLOCK).strip("\n")


def fence(value: object, language: str = "") -> Safe:
    """A fenced block. It must start its line, outside any list or quote."""
    body = _BACKTICKS.sub(lambda run: clip(run[0], 32), _MARKER.sub("<!- -", block(value)))
    ticks = "`" * (max([2, *map(len, _BACKTICKS.findall(body))]) + 1)
    return Safe(f"{ticks}{re.sub('[^a-z]', '', language)}\n{body}\n{ticks}")


def link(label: object, url: object) -> Safe:
    """The label alone, unless the address is plainly one on the web."""
    shown = label if isinstance(label, Safe) else text(label)
    if not isinstance(url, str) or len(url) > 2000 or not _URL.fullmatch(url):
        return shown
    return Safe(f"[{shown}]({url.replace('&', '&amp;')})")
