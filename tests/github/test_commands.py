import re
import shlex

import cmarkgfm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.github.commands import (
    COMMANDS,
    USAGES,
    Accept,
    Approve,
    Bisect,
    Cancel,
    Help,
    Mistake,
    Problem,
    Run,
    Status,
    parse_commands,
)

SHA = "a1b2c3d4e5" * 4
quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        ("run", Run()),
        ("RUN H100", Run(("H100",))),
        ("run h100, `a100`,h100", Run(("h100", "a100"))),
        ("run split-k", Run(("split-k",))),
        ("run -k attention and not slow", Run((), "attention and not slow")),
        ('run h100 -k "a or b"', Run(("h100",), "a or b")),
        ("run -k=test_a[1-2]", Run((), "test_a[1-2]")),
        ("run -k \u201ca or b\u201d", Run((), "a or b")),
        ("run -k `a or b`", Run((), "a or b")),
        ("cancel", Cancel()),
        ("\u00a0status\t", Status()),
        (f"approve {SHA.upper()}", Approve(SHA)),
        (f"approve `{SHA}`", Approve(SHA)),
        ("accept `AB12CD` It's Known, see upstream", Accept("ab12cd", "It's Known, see upstream")),
        ("help", Help()),
        ("", Help()),
    ],
)
def test_commands(typed, command):
    assert parse_commands(f"/passblame {typed}") == [command]


@pytest.mark.parametrize(
    "body",
    [
        "\ufeff/PassBlame cancel",
        "Thanks.\r\n\r\n  /passblame cancel  \r\nSorry for the noise.",
        "Thanks.\r/passblame cancel",
        "> /passblame run\n\n/passblame cancel",
        "```\n/passblame run\n```\n/passblame cancel",
        "<!--\n/passblame run\n-->\n/passblame cancel",
        "A stray ` and <!-- hide nothing.\n/passblame cancel",
        "Use `<code>` here.\n/passblame cancel",
        "<blockquote>\n\n/passblame run\n\n</blockquote>\n\n/passblame cancel",
        "- Done.\n/passblame cancel",
        "/passblame cancel\n---\nSent from a phone",
        "/passblame cancel\n/passblame cancel",
    ],
)
def test_a_command_among_other_text(body):
    assert parse_commands(body) == [Cancel()]


@pytest.mark.parametrize(
    "body",
    [
        "> /passblame run",
        "> They said\n/passblame run",
        "- > They said\n/passblame run",
        "- /passblame run",
        "# /passblame run",
        "```sh\n/passblame run\n```",
        "````\n```\n/passblame run\n```\n````",
        "~~~\n/passblame run",
        "1. Type\n   ```\n   /passblame run\n   ```",
        "    /passblame run",
        "\t/passblame run",
        "`/passblame run`",
        "Type `\n/passblame run\n` there",
        "<!-- /passblame run -->",
        "<!--\n\n/passblame run\n\n-->",
        "Hello <!--\n/passblame run\n-->",
        "<pre>\n\n/passblame run\n\n</pre>",
        "<code>\n\n/passblame run\n\n</code>",
        "Try /passblame run",
        "/passblamer run",
    ],
)
def test_what_is_only_shown_is_ignored(body):
    assert parse_commands(body) == []


def test_a_typo_gets_the_valid_choices():
    assert parse_commands("/passblame cancle now") == [
        Mistake(Problem.UNKNOWN_COMMAND, "cancle", USAGES, "cancel")
    ]
    assert parse_commands("/passblame frobnicate")[0].suggestion is None


@pytest.mark.parametrize(
    "typed",
    [
        "run -k",
        "run -x",
        "run \u2014k a",
        "run -k 'a",
        "run -k 'a' b",
        "run -k --pdb",
        "run -k @file",
        "cancel all",
        "accept ab12cd",
        "approve",
        f"approve {SHA[:12]}",
        f"approve {SHA} {SHA}",
    ],
)
def test_a_misused_command_gets_its_usage(typed):
    (mistake,), name = parse_commands(f"/passblame {typed}"), typed.split()[0]
    problem = Problem.NOT_A_FULL_SHA if name == "approve" else Problem.BAD_ARGUMENTS
    assert mistake == Mistake(problem, typed, (COMMANDS[name].usage,))


def test_limits():
    many = "\n".join(f"/passblame run cell{number}" for number in range(11))
    assert [found.problem for found in parse_commands(many)] == [Problem.TOO_MANY]
    assert len(parse_commands(many.partition("\n")[2])) == 10
    assert parse_commands("/passblame run " + "a" * 2000)[0].problem is Problem.TOO_LONG
    assert parse_commands("\n" * 1999 + "/passblame help\n/passblame run") == [Help()]
    assert parse_commands(">" * 60_000 + "\n\n/passblame help") == [Help()]


PIECES = ["```", "~~~", "    ", "> ", "- ", "<!--", "-->", "`", "<pre>", "</pre>", "text", " "]
PIECES += ["\n", "\n", "\n\n", "/passblame cancel", "\n/passblame cancel\n"]
comments = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@quick
@given(comments)
def test_a_command_is_one_that_github_shows_as_prose(body):
    if Cancel() in parse_commands(body):
        html = cmarkgfm.github_flavored_markdown_to_html(body)
        hidden = r"<(code|blockquote)\b.*?</\1>"
        assert "/passblame cancel" in re.sub(hidden, "", html, flags=re.DOTALL)


@quick
@given(comments)
def test_line_endings_and_quoting(body):
    assert parse_commands(body.replace("\n", "\r\n")) == parse_commands(body)
    assert parse_commands("\n".join(f"> {line}" for line in body.split("\n"))) == []


@quick
@given(st.sampled_from([*COMMANDS, "run -k", ""]), st.text(max_size=30))
def test_any_arguments_give_an_answer(name, arguments):
    assert parse_commands(f"/passblame {name} {arguments}")


@quick
@given(
    st.lists(st.from_regex(r"[a-z0-9][a-z0-9_.-]{0,6}", fullmatch=True), max_size=3, unique=True),
    st.from_regex(r"[a-z(][a-z '\"()\[\]-]{0,12}[a-z)]", fullmatch=True),
)
def test_a_quoted_filter_arrives_as_it_was_meant(cells, expression):
    typed = f"/passblame run {' '.join(cells)} -k {shlex.quote(expression)}"
    assert parse_commands(typed) == [Run(tuple(cells), expression)]


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("profile h100 -k attention", Run(("h100",), "attention", profile=True)),
        ("trace", Run(profile=True, trace=True)),
        ("trace IKET h100", Run(("h100",), profile=True, trace=True, tool="iket")),
        ("bisect", Bisect()),
        ("bisect `Crash-3fa9c1d2`", Bisect("crash-3fa9c1d2")),
    ],
)
def test_profile_trace_and_bisect(line, command):
    assert parse_commands(f"/passblame {line}") == [command]
