"""The lines of a comment that its author says, as against those that they quote or show."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

MAX_LINES = 2000  # anyone can comment, and nested quotes cost the parser time on every line
# Only blocks matter here, and inline rules are where Markdown parsers get slow.
_BLOCKS = MarkdownIt("commonmark").disable("inline")
_LINE_END = re.compile(r"\r\n?|\n")
_SPAN_MARK = re.compile(r"\\.|`+|<!--|-->|</?(?:code|pre|blockquote)\b", re.IGNORECASE)


def prose_lines(body: str) -> Iterator[str]:
    """Stripped lines of paragraphs: not of quotes, code or HTML comments.

    A line keeps its list or heading marker, so it does not start as its text does.
    """
    source = _LINE_END.split(body.lstrip("\ufeff"))[:MAX_LINES]
    quotes = 0
    open_tags = 0  # HTML's quotes and code go on over blank lines
    for token in _BLOCKS.parse("\n".join(source)):
        if token.type.startswith("blockquote"):
            quotes += token.nesting
        elif token.type == "html_block":
            open_tags = _scan(token.content, open_tags, [])
        elif token.type == "inline" and token.map and not quotes:
            paragraph = "\n".join(source[slice(*token.map)])
            shown: list[tuple[int, int]] = []
            open_tags = _scan(paragraph, open_tags, shown)
            yield from _lines_outside(paragraph, shown)


def _scan(text: str, open_tags: int, shown: list[tuple[int, int]]) -> int:
    """Adds the ranges that are code, comments or quotes to `shown`, and counts tags left open."""
    marks = list(_SPAN_MARK.finditer(text))
    last = {mark[0]: mark.start() for mark in marks}
    closer, start = None, 0
    for mark in marks:
        word = mark[0]
        if closer:
            if word == closer:
                closer = None
                if not open_tags:
                    shown.append((start, mark.end()))
        elif word.startswith("</"):
            if open_tags == 1:
                shown.append((start, mark.end()))
            open_tags = max(open_tags - 1, 0)
        elif word.startswith(("`", "<")):
            start = start if open_tags else mark.start()
            if word.startswith(("`", "<!")):
                ending = "-->" if word == "<!--" else word
                closer = ending if last.get(ending, 0) > mark.start() else None
            else:
                open_tags += 1
    if open_tags:
        shown.append((start - 1, len(text)))
    return open_tags


def _lines_outside(text: str, shown: list[tuple[int, int]]) -> Iterator[str]:
    ranges = shown[::-1]
    offset = 0
    for line in text.split("\n"):
        while ranges and ranges[-1][1] <= offset:
            ranges.pop()
        if not ranges or offset < ranges[-1][0]:
            yield line.strip()
        offset += len(line) + 1
