"""Whatever tests, compilers and people write stays text."""

import random
import re

import pytest

from passblame.compare import compare
from passblame.report import MARKER, CellResult, Report, View, annotations, render
from passblame.templating import escape
from passblame_runner import records as r
from tests.report.rendered import Rendered
from tests.results.samples import environment, failed, launch, passed, section, unjudged

PIECES = [
    *"`*_[]()<>&|~\\!#@$:-+=. a1",
    *("```", "**", "__", "~~", "1. ", "- ", "---", "    ", "&amp;", "&#64;", "[^1]", "[x]: y"),
    *("@team", "@org/team", "#12", "GH-12", "org/repo#12", ":smile:", "a1b2c3d", "$x$"),
    *("https://example.com", "www.example.com", "me@example.com", "[a](b)", "![a](b)"),
    *("<b>", "</details>", "<img src=x>", "<!--", "-->", "\\|"),
]
UNSEEN = ["\n", "\n\n", "\r", "\x00", "\x1b[31m", "\x1b]0;x\x07", "\u202e", "\u2028", "\ud800"]
LIVE = re.compile(r"@|#\d|GH-\d|://|www\.|:smile:|\$|\ba1b2c3d\b")
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2028\ud800]")
PLACES = ["{}", "a {} b", "**a {} b**", "> {}", "### {}", "| a | b |\n|---|---|\n| {} | z |"]


def texts(count, pieces=PIECES):
    chance = random.Random(0)
    return ("".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(count))


@pytest.mark.parametrize("how", [escape.text, escape.code, escape.prose])
@pytest.mark.parametrize("place", PLACES)
def test_a_value_reads_as_itself_anywhere(how, place):
    usual = Rendered(place.format("VALUE"))
    for value in filter(str.strip, [*PIECES, *texts(700)]):
        page = Rendered(place.format(how(value)))
        assert page.structure == usual.structure, value
        assert not LIVE.search(page.live_text), value
        shown, expected = page.text, usual.text.replace("VALUE", value)
        if how is escape.prose:
            shown, expected = shown.replace("`", ""), expected.replace("`", "")
        assert "".join(shown.split()) == "".join(expected.split())


def test_a_fence_cannot_be_left():
    for value in [*texts(500, PIECES + UNSEEN), "`" * 300 + "\n@team"]:
        page = Rendered(f"{escape.fence(value, 'diff')}\n\nafter")
        assert (page.structure, page.live_text.strip()) == (["pre", "p"], "after"), value


def test_ordinary_text_is_left_alone():
    for value in ("sm_90", "3.8.0", "-0.25", "no runner picked it up (30 min)", "1234567"):
        assert escape.text(value) == value
    assert escape.prose("reads past `bias`, twice") == "reads past `bias`, twice"


def test_what_would_not_show_is_spelled_out():
    assert escape.one_line("\x1b[1;31mred\x1b[0m\u202e\x07\r\nx") == "red\\u202e\\x07 x"


def test_only_web_addresses_become_links():
    assert Rendered(escape.link("x", "https://ci.test/a?b=1&copy=2")).links == [
        "https://ci.test/a?b=1&copy=2"
    ]
    for url in ("javascript:alert(1)", "https://ci.test/) @team", None):
        assert escape.link("x", url) == "x"


def report_full_of(value, cells):
    """Every text that a results file, a config or a command can supply is `value`."""
    where = r.Location(value, 3)
    wrong = r.WrongValues(value, 2, 4, (r.Mismatch((0,), value, value),) * 2)
    reduced = r.Reproducer(value, value, value, 9, 3)
    named = r.Culprit(value, r.Confidence.LOCATED, value, value + "2")
    unnamed = r.Culprit(None, r.Confidence.LOCATED, value, None, (value, value))
    problems = (
        r.Problem(r.Kind.WRONG_VALUES, value, named, None, where, wrong, value, reproducer=reduced),
        r.Problem(r.Kind.CRASH, value, unnamed, log=value),
        r.Problem(r.Kind.KERNEL_FAULT, value, fault=value, location=where),
        r.Problem(r.Kind.RESOURCES, value),
    )
    test, kernel = f"t.py::{value}", f"k.{value.replace('.', '')}k"
    base = section(launch(), passed(f"gone.py::{value}"), failed(f"old.py::{value}", "E"))
    head = section(
        *(launch(*problems, test=test + n, kernel=kernel, location=where) for n in "12"),
        unjudged(value, unsupported=(value,)),
        failed(f"new.py::{value}", f"E{value}", log=value, location=where),
        failed(f"old.py::{value}", "Old"),
        error=value,
    )
    setup = environment(version=value, arch=value, notes=(value,), packages={"p" + value: value})
    head = type(head)(setup, head.tests, head.launches, r.End(0, 0, value, value))
    accepted = {f.id: value for f in compare(base, head).findings if f.kind == "resources"}
    every = (
        CellResult(value, compare(base, head, accepted=accepted), url=value),
        CellResult(value, failure=value),
        CellResult(value, progress=value),
    )
    return Report(every[:cells], value, value, value, value, (value,), notes=(value,))


HOSTILE = [
    "x @team #12 | `a` ``` <b>x</b> [a](b) " + MARKER,
    "x</details></summary>\n\n# @team\n```\n" + MARKER + "\n",
    "x\x1b[2J\x1b]0;t\x07\u202e\x00\r\ud800 \\",
    "`x` @team `",
    *("x" + value for value in texts(40, PIECES + UNSEEN)),
]


@pytest.mark.parametrize("cells", [1, 3])
def test_no_value_changes_the_shape_of_a_comment(cells):
    usual = Rendered(render(report_full_of("x", cells), "comment"))
    for value in HOSTILE:
        comment = render(report_full_of(value, cells), "comment")
        page = Rendered(comment)
        assert page.structure == usual.structure, value
        assert not LIVE.search(page.live_text), value
        assert comment.count(MARKER) == len(page.comments) == 1
        assert not CONTROLS.search(comment)


@pytest.mark.parametrize("view", View)
def test_no_view_passes_control_characters_on(view):
    report = report_full_of(HOSTILE[2], 3)
    assert not CONTROLS.search(render(report, view))
    assert not any(CONTROLS.search(each.title + each.message) for each in annotations(report))


@pytest.mark.parametrize("unit", ["<&|`", "\U0001f600", "\U000e0001", "@a "])
def test_the_longest_values_still_fit(unit):
    comment = render(report_full_of(unit * 30_000, 3), "comment")
    assert len(comment.encode()) <= 60_000
    assert "1 miscompile" in comment
    assert comment.count("<details>") == comment.count("</details>")
