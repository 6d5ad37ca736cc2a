"""Markdown as GitHub's own parser reads it."""

from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags = []
        self.links = []
        self.comments = []
        self.text = ""
        self.live_text = ""  # outside code, where GitHub looks for mentions and references
        self._in_code = 0
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options=options))
        self.close()

    @property
    def structure(self):
        return [tag for tag in self.tags if tag != "code"]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._in_code += tag == "code"
        if tag == "a":
            self.links.append(dict(attributes)["href"])

    def handle_endtag(self, tag):
        self._in_code -= tag == "code"

    def handle_comment(self, comment):
        self.comments.append(comment)

    def handle_data(self, data):
        self.text += data
        self.live_text += " " if self._in_code else data
