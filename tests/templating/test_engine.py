"""A template's name decides how its values are escaped."""

import jinja2
import pytest

from passblame.templating.engine import Flavour, environment


def written(name, source, **values):
    made = environment(Flavour.of(name), jinja2.DictLoader({name: source}))
    return made.get_template(name).render(values)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("report/a.txt.j2", "<b>*a* b\\u202e"),
        ("report/a.md.j2", "&lt;b&gt;\\*a\\* b\\\\u202e"),
        ("pages/a.html.j2", "&lt;b&gt;*a* b\\u202e"),
        ("traces/page.html", "&lt;b&gt;*a* b\\u202e"),
        ("setup/a.txt.j2", "<b>*a*\nb\u202e"),
    ],
)
def test_each_flavour_escapes_in_its_own_way(name, expected):
    assert written(name, "{{ value }}", value="<b>*a*\nb\u202e") == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1.124|excess", "12.4"),
        ("1.124|excess(signed=true)", "+12.4"),
        ("0.9|excess(signed=true)", "-10.0"),
        ("999|microseconds", "999.0 µs"),
        ("1500|microseconds", "1.50 ms"),
        ("[-3, 89, 90, 5399, 5400]|map('age')|join(', ')", "0 s, 89 s, 2 min, 90 min, 2 h"),
        ("[['a', 'bb'], ['ccc', 'd', 'e']]|aligned('lrl')|join('/')", "a    bb/ccc   d"),
    ],
)
def test_figures_are_shown_in_a_unit_that_suits_them(expression, expected):
    assert written("a.txt.j2", f"{{{{ {expression} }}}}") == expected
