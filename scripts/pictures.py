"""Makes the manual's pictures: `python -m scripts.pictures`, with Chromium and an emoji font.

The comment is the demo's. The pages are the bot's own, filled with the tests' sample runs.
"""

import tempfile
from pathlib import Path
from typing import Any

import cmarkgfm

from demo.__main__ import play
from tests.github_standin import StandIn
from tests.web.pages.browser import Tab, chromium
from tests.web.pages.site import Project, Site

PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"
COMMENT = """<style>
body { font: 15px/1.5 sans-serif; color: #1f2328; margin: 0 }
article { border: 1px solid #d1d9e0; border-radius: 6px; padding: 0 16px 8px; margin: 1px }
code { background: #eff1f3; border-radius: 6px; padding: 2px 5px; font-size: 85% }
details { margin: 8px 0 }
</style><article>{}</article>"""


def shoot(part: Any, name: str) -> None:
    part.screenshot(path=PICTURES / f"{name}.png")


def main(folder: Path) -> None:
    with StandIn(folder / "github") as hub:
        comment = play(hub, folder, PUBLIC_URL="http://127.0.0.1:9")  # so that it has its links
    unsafe = cmarkgfm.cmark.Options.CMARK_OPT_UNSAFE  # for its `<details>`
    html = cmarkgfm.github_flavored_markdown_to_html(comment, options=unsafe)
    with chromium() as browser, Site(folder / "site") as site:
        with Tab(browser, width=900, device_scale_factor=1.5) as tab:
            tab.page.set_content(COMMENT.replace("{}", html))
            shoot(tab.page.locator("article"), "comment")
        urls = Project(site, "kernels/attention").urls
        with Tab(browser, width=1100) as tab:
            for name in ("run", "schedule"):
                tab.page.goto(urls[name])
                shoot(tab.page, name)
            shoot(tab.open(urls["run"]).locator("iframe").first, "timeline")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="passblame-") as name:
        main(Path(name))
