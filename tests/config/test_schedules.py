import subprocess
import sys
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from passblame.config import ConfigError, parse_config
from passblame.config.cron import next_time

HEAD = "packages: [einops]\nschedules:\n  - name: nightly\n    cron: 17 3 * * *\n"


def cells(matrix):
    (schedule,) = parse_config(f"{HEAD}    matrix: {matrix}".encode()).schedules
    return {cell.name: cell for cell in schedule.cells}


def test_a_schedule_with_no_matrix_takes_the_configs_cells_and_tests():
    text = f"tests: tests -x\nmatrix: [{{name: a}}, {{name: b}}]\n{HEAD}"
    config = parse_config(text.encode())
    (schedule,) = config.schedules
    assert (schedule.timezone, schedule.tests, schedule.bisect) == ("UTC", ("tests", "-x"), True)
    assert config.during(schedule).matrix == config.matrix


def test_every_combination_is_a_cell():
    found = cells("{labels: [[self-hosted, H100], a100], compiler: [3.10, Latest], python: [3.10]}")
    assert list(found) == [
        f"{gpu}-py3.10-triton-{version}"
        for gpu in ("h100", "a100")
        for version in ("3.10", "latest")
    ]
    pinned, latest, *_ = found.values()
    assert pinned.setup.cell.labels == ("h100", "self-hosted")
    assert pinned.setup.recipe.packages == ("triton==3.10", "einops")
    assert (latest.latest, latest.setup.recipe.packages) == ("triton", ("einops",))
    assert (latest.row, latest.column) == ("h100 py3.10", "triton latest")


def test_tvm_brings_the_tvm_ffi_that_works_with_it():
    (cell,) = cells("{compiler: [apache-tvm==0.25.0]}").values()
    assert cell.setup.recipe.packages == ("apache-tvm==0.25.0", "apache-tvm-ffi==0.1.12", "einops")


def test_include_and_exclude_work_as_in_actions():
    found = cells(
        "{arch: [sm_80, sm_90], compiler: [3.5.1, 3.8.0],"
        " exclude: [{arch: sm_80, compiler: triton==3.8.0}],"
        " include: [{device: cpu}, {arch: sm_90, device: cuda}, {arch: sm_80, shards: 2},"
        " {arch: sm_100}, {arch: sm_100, compiler: Apache_TVM==latest}]}"
    )
    assert list(found) == [
        "sm_80-cpu-triton-3.5.1-1of2",
        "sm_80-cpu-triton-3.5.1-2of2",
        "sm_90-cuda-triton-3.5.1",
        "sm_90-cuda-triton-3.8.0",
        "sm_100",
        "sm_100-apache-tvm-latest",
    ]
    assert list(cells("{include: [{arch: sm_80}, {arch: sm_90}]}")) == ["sm_80", "sm_90"]
    assert [cell.shard for cell in cells("{shards: 2}").values()] == [(1, 2), (2, 2)]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("    timezone: Berlin", 5, "Did you mean `Europe/Berlin`?"),
        ("    timezone: ../../etc/passwd", 5, "tz database"),
        ("  - {name: b, cron: 61 3 * * *}", 5, "bad minute. Valid values: 0-59"),
        ("  - {name: b, cron: 0 0 3 * * *}", 5, "five fields"),
        ("  - {name: b, cron: 0 0 30 2 *}", 5, "bad day-of-month"),
        ("  - {name: Nightly, cron: '@daily'}", 5, "two schedules"),
        ("  - {name: b}", 5, "needs `cron`"),
        ("    command: make bench", 5, "`command` needs `results`"),
        ("    matrix:\n      os: [linux]", 6, "Valid keys: labels, arch"),
        ("    matrix:\n      arch: [sm_91]", 6, "Valid values: sm_80"),
        ("    matrix:\n      compiler: [newest]", 6, "or latest"),
        ("    matrix:\n      labels: [self-hosted, h100]", 6, "[[self-hosted, h100], ...]"),
        ("    matrix:\n      arch: [sm_80]\n      exclude: [{arch: sm_90}]", 7, "values: sm_80"),
        ("    matrix:\n      arch: [sm_80]\n      exclude: [{device: cpu}]", 7, "Axes: arch"),
        ("    matrix:\n      arch: [sm_80]\n      exclude: [{arch: sm_80}]", 5, "has 0 cells"),
        ("    matrix: {shards: 64, python: [a, b, c, d, e]}", 5, "has 320 cells"),
        ("    matrix: {include: [{arch: sm_80}, {arch: sm_80}]}", 5, "`sm_80` twice"),
        ("    command: x\n    results: y\n    matrix: {shards: 2}", 7, "cannot go with `command`"),
    ],
)
def test_mistakes_name_their_line(text, line, words):
    with pytest.raises(ConfigError) as raised:
        parse_config((HEAD + text).encode())
    (mistake,) = raised.value.mistakes
    assert mistake.line == line
    assert words in mistake.message


def firings(cron, zone, start, count):
    times = [datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)).timestamp()]
    for _ in range(count):
        times.append(next_time(cron, zone.lower(), times[-1]))
    return times[1:], [
        f"{datetime.fromtimestamp(t, ZoneInfo(zone)):%d %H:%M %z}" for t in times[1:]
    ]


def test_a_time_that_the_clocks_leave_out_fires_as_the_gap_ends():
    _, shown = firings("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00", 3)
    assert shown == ["27 02:30 +0100", "28 03:00 +0200", "29 02:30 +0200"]


def test_a_time_that_the_clocks_repeat_fires_once():
    times, shown = firings("30 2 * * *", "Europe/Berlin", "2027-10-31T00:00", 2)
    assert shown == ["31 02:30 +0200", "01 02:30 +0100"]
    during_the_repeat = times[0] + 40 * 60
    assert next_time("30 2 * * *", "Europe/Berlin", during_the_repeat) == times[1]


@pytest.mark.parametrize("start", ["2027-03-28T00:10", "2027-10-31T00:10"])
def test_an_hourly_schedule_keeps_its_pace_through_both(start):
    times, _ = firings("@hourly", "Europe/Berlin", start, 5)
    assert {later - earlier for earlier, later in pairwise(times)} == {3600}


def test_the_terminal_reads_schedules_without_the_cron_parser(tmp_path):
    (tmp_path / "config.yml").write_text(HEAD)
    script = (
        "import sys, pathlib; from passblame.cli.project import find_project;"
        "assert find_project(pathlib.Path('config.yml')).config.schedules;"
        "assert not {'cronsim', 'tzdata'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
