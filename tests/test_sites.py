import re
from dataclasses import replace

import pytest

from passblame_runner.records import Location, Site
from passblame_runner.sites import body_at, site_at

KERNEL = """
@triton.jit
def add(x_ptr, y_ptr, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    j = i + 1
    x = tl.load(x_ptr + i)
    y = tl.load(y_ptr + i)
    z = tl.load(x_ptr + j)
    for k in range(n):
        x += tl.load(y_ptr + k)
    for k in range(n):
        x += tl.load(y_ptr + k)
    tl.store(out + i, x + y + z if n else 0)
"""


@pytest.fixture
def at(tmp_path):
    def location(text, words, nth=0):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.py").write_text(text)
        lines = [n for n, line in enumerate(text.split("\n"), 1) if words in line]
        return Location(str(path), lines[nth])

    return location


def test_layout_comments_and_other_edits_leave_a_site_alone(at):
    edited = "import os\n" + KERNEL.replace("    j =", "    # next\n    m = n * 2\n    j =")
    edited = edited.replace("tl.load(x_ptr + i)", "tl.load(\n        x_ptr+i,  # here\n    )")
    site = site_at(at(KERNEL, "x = "))
    assert (site.function, site.statement) == ("add", "x = tl.load(x_ptr + i)")
    assert site_at(at(edited, "# here")) == site


def test_renames_leave_its_shape_and_the_body_alone(at):
    renamed = KERNEL.replace("add", "plus").replace("x_ptr", "left")
    renamed = re.sub(r"\bi\b", "at", renamed).replace("pr):\n", 'pr):\n    "Adds."\n')
    assert site_at(at(renamed, "z = ")).shape == site_at(at(KERNEL, "z = ")).shape
    assert body_at(at(renamed, "@")) == body_at(at(KERNEL, "def"))
    assert body_at(at(KERNEL.replace("x + y", "x - y"), "def")) != body_at(at(KERNEL, "def"))


def test_statements_that_look_alike_are_told_apart(at):
    sites = [site_at(at(KERNEL, "tl.load", nth)) for nth in range(5)]
    assert len({site.shape for site in sites}) == 5
    assert replace(sites[3], repeat=1, shape="") == replace(sites[4], shape="")


def test_a_test_s_body_keeps_what_it_calls(at):
    test = "def test_add(n):\n    x = ones(n)\n    assert add(x) == 2\n"

    def body(text):
        return body_at(at(text, "def"), keep_globals=True)

    assert body(test.replace("test_add", "test_sum").replace("x", "y")) == body(test)
    assert body(test.replace("add(x", "mul(x")) != body(test)


def test_what_cannot_be_read_has_an_empty_site(at):
    assert site_at(Location("<string>", 1)) == site_at(at("def (:\n", "def")) == Site()
