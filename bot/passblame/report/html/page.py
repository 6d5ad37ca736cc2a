"""A page of `templates/pages/`, with its style sheet and the policy that allows only that."""

import base64
import hashlib
from functools import cache
from typing import Any

from markupsafe import Markup

from passblame.templating import engine

Values = dict[str, Any]


def render_page(name: str, values: Values) -> bytes:
    template = engine.template(f"pages/{name}.html.j2")
    return template.render(values, style=_style()).encode(errors="replace")


@cache
def _style() -> Markup:
    return Markup(engine.packaged("pages/style.css"))


@cache
def policy() -> str:
    """The Content-Security-Policy of a served page: no script, and no style but that sheet."""
    digest = base64.b64encode(hashlib.sha256(_style().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; frame-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
