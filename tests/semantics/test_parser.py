import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.records import Location
from passblame_runner.semantics import NotJudged, ParseError, load, parse, to_text
from passblame_runner.semantics.ir import parser
from passblame_runner.semantics.ir.locations import source_lines

TEXT = r"""#blocked = #ttg.blocked<{sizePerThread = [1], order = [0]}>
#loc = loc("a \22b\22, (c}.py":3:0)
"builtin.module"() ({
  "tt.func"() <{function_type = (!tt.ptr<f32>, i32) -> (), sym_name = "k"}> ({
  ^bb0(%x: !tt.ptr<f32> loc("x"(#loc)), %n: i32):
    %0 = "arith.constant"() <{value = dense<[1, 2]> : tensor<2xi32, #blocked>}> : () -> tensor<2xi32, #blocked>
    %r:2 = "scf.for"(%n, %n, %n, %0, %0) ({
    ^bb0(%i: i32, %a: tensor<2xi32, #blocked>, %b: tensor<2xi32, #blocked>):
      "scf.yield"(%b, %a) : (tensor<2xi32, #blocked>, tensor<2xi32, #blocked>) -> ()
    }) {tt.flatten, "ttg.a-b" = "// }"} : (i32, i32, i32, tensor<2xi32, #blocked>, tensor<2xi32, #blocked>) -> (tensor<2xi32, #blocked>, tensor<2xi32, #blocked>) loc(#loc)
    "cf.br"(%r#1)[^bb1] : (tensor<2xi32, #blocked>) -> ()
  ^bb1(%c: tensor<2xi32, #blocked>):
    "tt.return"() : () -> ()
  }) : () -> ()
}) : () -> ()
"""  # noqa: E501


def test_text_survives_a_round_trip():
    assert to_text(parse(TEXT)) == TEXT


def test_the_tree():
    loop = next(op for op in parse(TEXT).walk() if op.name == "scf.for")
    assert loop.results == ["%r#0", "%r#1"]
    assert loop.attributes == {"tt.flatten": "", '"ttg.a-b"': '"// }"'}
    assert [argument.name for argument in loop.regions[0][0].arguments] == ["%i", "%a", "%b"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\n\n  // note\n"),
        TEXT.strip(),
    ],
)
def test_a_file_as_people_save_it(saved):
    assert to_text(parse(saved)) == TEXT


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "line 1: expected a module in generic form"),
        ("module {\n}", "generic form"),
        (TEXT[:400], "found the end"),
        (TEXT.replace("%r:2", "%r:999999"), "one type for each result of scf.for"),
        (TEXT.replace("(%r#1)", "()"), "one type for each operand of cf.br"),
        (TEXT.replace("[1, 2]", "[1, 2"), "line 6: expected matching brackets"),
        ('"builtin.module"() ({' + '"a.b"() ({' * 10_000, "at most 64 nested regions"),
        ("#a = " + "<" * 1_000_000, "expected `>`"),
        ("#a = " + '"\\' * 200_000, "matching brackets and quotes"),
    ],
    ids=range(9),
)
def test_errors_say_where_and_what(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(text)


def test_the_limit_of_size(monkeypatch):
    monkeypatch.setattr(parser, "MAX_CHARACTERS", 100)
    with pytest.raises(ParseError, match="longer than 100 characters"):
        parse(TEXT)


def test_an_undefined_value_is_named():
    with pytest.raises(ParseError, match=r"cf\.br uses %q, which is not defined"):
        load(TEXT.replace("(%r#1)", "(%q)"))


_places = st.integers(0, len(TEXT))
_pieces = st.one_of(
    st.text('(){}<>[]",:=%#^!-\\\n x0', max_size=4),
    st.text(max_size=3),
    st.builds(lambda at, length: TEXT[at : at + length], _places, st.integers(0, 80)),
)


@settings(derandomize=True, deadline=None, max_examples=600, database=None)
@given(st.lists(st.tuples(_places, st.integers(0, 12), _pieces), min_size=1, max_size=3))
def test_any_text_gives_a_module_or_a_parse_error(edits):
    text = TEXT
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    try:
        module = parse(text)
    except ParseError:
        return
    assert [op.name for op in parse(to_text(module)).walk()] == [op.name for op in module.walk()]
    with contextlib.suppress(NotJudged, ParseError):
        load(text)


def test_the_source_line_is_the_innermost_outside_tritons_library():
    aliases = {
        "#a": 'loc("/env/triton/language/standard.py":290:3)',
        "#b": 'loc("name"(#c))',
        "#c": 'loc("caf\\C3\\A9.py":7:1)',
        "#d": "loc(callsite(#a at #e))",
        "#e": "loc(callsite(#b at #f))",
        "#f": 'loc("outer.py":20:1)',
        "#loop": "loc(#loop)",
    }
    assert source_lines(["loc(#d)"], aliases)[0] == Location("café.py", 7)
    assert source_lines(["loc(#a)", "loc(#f)"], aliases)[0] == Location("outer.py", 20)
    assert source_lines(["loc(#loop)", "loc(unknown)"], aliases) == []
