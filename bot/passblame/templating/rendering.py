"""A template's text within a size, from a repository's override if it has one that works."""

from collections.abc import Mapping, Sequence
from typing import Any

BUDGET_BYTES = 60_000  # GitHub refuses comments and check summaries a little above this
_RESERVED_BYTES = 2_000  # for a comment's marker, and the note about a broken override


def render_template(
    name: str, values: Mapping[str, Any], overrides: Mapping[str, str] | None = None
) -> str:
    """A text or Markdown template. In `*.md.j2` every value is escaped as Markdown."""
    return render_within(name, values, [{}], BUDGET_BYTES, overrides or {})


def render_within(
    name: str,
    values: Mapping[str, Any],
    levels: Sequence[Mapping[str, Any]],
    budget: int,
    overrides: Mapping[str, str],
) -> str:
    """At the first level of detail that fits."""
    from passblame.templating import engine, sandbox  # Jinja, which the JSON views do without

    template = engine.template(name)
    budget -= _RESERVED_BYTES
    note = ""
    if overrides.keys() & engine.uses(name):
        try:
            return sandbox.render(name, values, levels, budget, overrides).strip("\n") + "\n"
        except sandbox.OverrideError as error:
            broken = template.environment.get_template("report/broken-override.j2")
            note = "\n" + broken.render(error.facts)
    try:
        text = engine.fit(template, values, levels, budget)
    except engine.TooLong:
        # Only a template with no levels of detail comes here. A line's end closes every code span.
        whole = template.render(engine.scope(values, levels[-1])).encode(errors="replace")
        text = whole[:budget].rpartition(b"\n")[0].decode() + "\n\n…"
    return text.strip("\n") + "\n" + note
