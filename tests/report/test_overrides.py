"""A repository's own templates."""

import pytest

from passblame.compare import compare
from passblame.report import MARKER, CellResult, Report, render
from passblame.templating import sandbox
from passblame.templating.rendering import render_template
from tests.report.rendered import Rendered
from tests.results.samples import launch, miscompile, section

COMMENT = "report/comment.md.j2"
HEAD = section(launch(miscompile(), test="t.py::x[@team <b>*]"))
REPORT = Report((CellResult(comparison=compare(None, HEAD)),))


def test_an_override_keeps_the_marker_and_the_escaping():
    own = """\ufeffOurs: {{ verdict }}\r
{% set name = open[0].tests[0] %}
{% macro again(x) %}{{ x }}{% endmacro %}
{{ name }} {{ name|safe }} {{ again(name) }} {{ [name]|join(",") }} {{ name|code ~ name }}
"""
    text = render(REPORT, "comment", {COMMENT: own})
    assert text.startswith(f"{MARKER}\nOurs: regressed\n")
    page = Rendered(text)
    assert page.structure == ["p"]
    assert "@" not in page.live_text


def test_an_override_can_build_on_ours_and_replace_a_part():
    overrides = {
        COMMENT: '{% include "default/report/comment.md.j2" %}\nAsk in the kernels channel.',
        "report/finding.md.j2": "Look at {{ finding.kernel|code }}.\n\n",
    }
    text = render(REPORT, "comment", overrides)
    assert "### ❌ 1 miscompile" in text
    assert "Look at `pool_kernel`." in text
    assert text.endswith("Ask in the kernels channel.\n")


def test_an_override_that_a_view_does_not_use_starts_no_process(monkeypatch):
    monkeypatch.delattr(sandbox, "render")
    assert render(REPORT, "status", {COMMENT: "{{"}) == render(REPORT, "status")


BROKEN = {
    "syntax": ("a\n{% if %}", "at line 2"),
    "unknown name": ("a\n\n{{ verdcit }}", "at line 3, so the default was used: `'verdcit' is"),
    "python": ("{{ verdict.__class__.__mro__ }}", "unsafe"),
    "files": ('{% include "../../pyproject.toml" %}', "there is no template"),
    "recursion": ('{% include "report/comment.md.j2" %}', "recursion"),
    "memory": ("\n{{ (verdict * 10 ** 9)|length }}", "line 2, so the default was used: `it needs"),
    "output": ("{% for _ in range(99999) %}words{% endfor %}", "writes more than"),
    "size": ("x" * 70_000, "larger than 64 KiB"),
    "nothing": (" ", "writes nothing"),
    "time": (
        "{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}",
        "at line 1, so the default was used: `it takes more than 2 s",
    ),
}


@pytest.mark.parametrize("how", BROKEN)
def test_a_broken_override_falls_back_with_a_note(how):
    source, note = BROKEN[how]
    text = render(REPORT, "comment", {COMMENT: source})
    assert text.startswith(render(REPORT, "comment"))
    assert f"template `{COMMENT}` failed" in text
    assert note in text


@pytest.mark.full("waits for the sandbox's hard limit")
def test_arithmetic_without_end_is_stopped():
    text = render(REPORT, "comment", {COMMENT: "{{ 9 ** (9 ** 10) }}"})
    assert text.startswith(render(REPORT, "comment"))
    assert "failed" in text


def test_any_template_renders_by_name():
    facts = {"template": "a", "line": None, "why": "b"}
    assert "template a failed, so" in render_template("report/broken-override.j2", facts)
