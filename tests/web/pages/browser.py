"""A real Chromium, kept off the network, and what it is asked about each page."""

import shutil
from contextlib import contextmanager

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# WCAG's contrast of each piece of text with what lies behind it: [ratio, text], the least first.
CONTRASTS = """() => {
  const channels = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => channels(colour).slice(0, 3).map(c => c / 255)
    .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  const found = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const {data, parentElement: element} = texts.currentNode;
    if (!data.trim() || element.localName === "title") continue;
    const style = getComputedStyle(element);
    const ink = element instanceof SVGElement ? style.fill : style.color;
    const ratio = light(ink) / light(behind(element));
    found.push([Math.max(ratio, 1 / ratio), data.trim().slice(0, 40)]);
  }
  return found.sort((a, b) => a[0] - b[0]);
}"""


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """Keeps every address that was asked for, and every complaint, such as a policy's."""

    def __init__(self, browser, scheme="light", width=1200, **options):
        size = {"width": width, "height": 800}
        self.context = browser.new_context(color_scheme=scheme, viewport=size, **options)
        self.page = self.context.new_page()
        self.requests, self.complaints = [], []
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.complaints.append(message.text))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.context.close()

    def open(self, url):
        """With everything unfolded."""
        self.page.goto(url)
        self.page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        return self.page

    @property
    def least_contrast(self):
        return self.page.evaluate(CONTRASTS)[0]

    @property
    def overflow(self):
        """By how many pixels the page is wider than the screen."""
        return self.page.evaluate("document.documentElement.scrollWidth - innerWidth")
