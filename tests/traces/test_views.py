import json
import re
from html.parser import HTMLParser

import cmarkgfm
import pytest
from click.testing import CliRunner

from passblame.cli.trace import trace
from passblame.report.traces import TraceReport, page, render_table
from tests.traces.samples import DATA, PAIRS, launch, sample, summary_of, write

BASE, HEAD = sample("iket-4.8-base"), sample("iket-4.8-head")


def command(*arguments):
    result = CliRunner().invoke(
        trace, list(map(str, arguments)), standalone_mode=False, catch_exceptions=False
    )
    return result.return_value, result.stdout, result.stderr


def tags(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def test_json_has_the_fixed_fields():
    code, out, _ = command(BASE, HEAD, "--format", "json")
    first = json.loads(out)["kernels"][0]["ranges"][0]
    figures = [(first[side]["count"], first[side]["median_ns"]) for side in ("base", "head")]
    assert (code, first["name"], figures) == (1, "compute", [(160, 2752), (160, 8192)])


def test_one_trace_is_base_alone():
    code, out, _ = command(BASE, "--format", "json")
    first = json.loads(out)["kernels"][0]["ranges"][0]
    assert (code, first["base"]["median_ns"], first["head"], first["mark"]) == (0, 2752, None, None)
    assert re.search(r"compute +160 +2.75 µs +2.75 µs +439 µs +439 µs +89.8%", command(BASE)[1])


@pytest.mark.parametrize(("pair", "slower"), PAIRS.items())
def test_every_view_of_a_real_pair_leads_with_what_is_slower(pair, slower, tmp_path):
    sides = sample(f"{pair}-base"), sample(f"{pair}-head")
    for view in ("text", "markdown"):
        code, out, _ = command(*sides, "--format", view)
        assert code == 1
        assert re.match(rf"(### )?Slower: the \w+ `?{slower}", out)
        assert re.search(rf"{slower}.*█{{8}} \+\d+%", out)
    command(*sides, "--out", tmp_path)
    assert f"<code>{slower}</code>" in (tmp_path / "trace.html").read_text().split("</h1>")[0]
    events = json.loads((tmp_path / "trace.perfetto.json").read_text())["traceEvents"]
    assert len({event["pid"] for event in events if event["name"] == slower}) == 2


def test_the_same_code_again_is_clean():
    code, out, _ = command(BASE, sample("iket-4.8-base-again"))
    assert (code, out[:9], "█" in out) == (0, "No change", False)


def test_the_table_for_a_comment():
    report = TraceReport(summary_of(BASE), summary_of(HEAD))
    assert render_table(report).splitlines()[:4] == [
        "| Range | Base | Head | Own time |",
        "|---|--:|--:|---|",
        "| `compute` | 2.75 µs | 8.19 µs | ████████ +199% |",
        "",
    ]
    assert "4 other ranges held." in render_table(report)
    assert render_table(report, report.base.kernels[0].name) == render_table(report)
    assert render_table(report, "another_kernel") == ""


def test_the_table_ranks_kernels_when_they_have_no_ranges():
    report = TraceReport(summary_of(sample("torch-base")), summary_of(sample("torch-head")))
    assert re.search(r"Kernel.*\n.*\n\| `settle`.*\n\n1 other kernel held", render_table(report))


def test_an_empty_trace_is_reported_as_empty(tmp_path):
    empty = write(tmp_path / "empty.json")
    assert command(empty)[:2] == (2, "The trace is empty: it holds no kernel launch\n")
    assert command(BASE, empty, "--out", tmp_path)[1].startswith("The head trace is empty")
    assert json.loads(command(empty, "--format", "json")[1])["empty"] == ["base"]


def test_traces_with_no_kernel_in_common_are_not_clean():
    code, out, _ = command(BASE, sample("iket-4.6-base"))
    assert (code, out.split(":")[0]) == (2, "Nothing to compare")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([DATA / "missing"], "missing: No such file"),
        ([DATA / "run-iket.stats.json"], "statistics"),
        ([BASE, sample("torch-head")], "base was traced with iket and head with torch"),
        ([BASE, "--out", HEAD], "cannot write"),
    ],
)
def test_bad_input_exits_2_and_still_prints_json(arguments, message):
    code, out, error = command(*arguments, "--format", "json")
    assert code == 2
    assert message in error
    assert message in json.loads(out)["error"]


def test_names_stay_text(tmp_path):
    name = "<img src=x>|`@a`\x1b[2J\n# \ud800"
    base = write(tmp_path / "a", launch((name, 0, 100), kernel=name))
    head = write(tmp_path / "b", launch((name, 0, 900), kernel=name))
    assert "\x1b" not in command(base, head, "--out", tmp_path)[1]
    markdown = cmarkgfm.github_flavored_markdown_to_html(
        command(base, head, "--format", "markdown")[1]
    )
    assert [tag for tag, _ in tags(markdown)].count("td") == 4
    for html in (markdown, (tmp_path / "trace.html").read_text()):
        assert "&lt;img src=x&gt;" in html
        assert "img" not in dict(tags(html))


def test_the_page_has_a_timeline_for_each_warp_and_loads_nothing(tmp_path):
    command(BASE, HEAD, "--out", tmp_path)
    html = (tmp_path / "trace.html").read_text()
    assert [tag for tag, _ in tags(html)].count("svg") == 16
    assert "payload -1.5" in html
    assert not re.search(r"<script|<link|src=|href=|url\(|://", html)


def test_the_page_of_a_large_trace_shows_its_slowest_block_within_bounds(tmp_path):
    ranges = [("idle", 10**7 * block, 10**7 * block + 64, block) for block in range(100)]
    ranges += [("busy", 10**7 * 77 + 64 * at, 10**7 * 77 + 64 * at + 32, 77) for at in range(3000)]
    command(write(tmp_path / "t", launch(*ranges)), "--out", tmp_path)
    html = (tmp_path / "trace.html").read_text()
    assert html.count("<rect") == page.MAX_EVENTS + page.MAX_WARPS
    assert "block 77 warp 0" in html
    assert "8 of 100 warps, less 1,008 short ranges" in html
    assert "busy: 32 ns from 64 ns" in html


def test_slices_for_perfetto_nest_on_each_track(tmp_path):
    crossing = launch(("all", 0, 100), ("a", 10, 50), ("b", 40, 80))
    command(write(tmp_path / "t", crossing), "--out", tmp_path)
    events = json.loads((tmp_path / "trace.perfetto.json").read_text())["traceEvents"]
    track = {event["name"]: event["tid"] for event in events if event["ph"] == "X"}
    assert track["all"] == track["a"] != track["b"]
