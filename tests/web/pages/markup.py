"""Reads a page as a parser does."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.elements, self._texts, self._in_style = [], [], False
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._in_style = tag == "style"

    def handle_data(self, data):
        self._texts += [] if self._in_style else [data]

    @property
    def text(self):
        return " ".join("".join(self._texts).split())

    def values(self, tag, attribute):
        return [found[attribute] for t, found in self.elements if t == tag and attribute in found]

    @property
    def injected(self):
        """What came of `stories.HOSTILE`."""
        return [each for each in self.elements if each[1].get("class") == "injected"]
