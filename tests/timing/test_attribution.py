"""Which function is the call, and whose the GPU's work is."""

import json
from pathlib import Path

import pytest

from passblame_runner.records import Location
from passblame_runner.timer.attribution import Attribution
from passblame_runner.timer.model import Activity, Form, Function, Span
from passblame_runner.timer.roles import Role, role_of
from passblame_runner.timer.timeline import activities

ROLES = {"suite": Role.SUITE, "library": Role.LIBRARY, "project": Role.PROJECT}


def test_a_timeline_of_an_h200_gives_each_launch_its_op_span_and_node():
    done = activities(json.loads((Path(__file__).parent / "data" / "backward.json").read_text()))
    forward, backward = (each for each in done if each.own)
    (clone,) = (each for each in done if each.name == "aten::clone")
    assert (forward.name, forward.node, backward.name) == ("scale", None, "scale")
    assert backward.node == clone.node is not None and backward.span == clone.span != forward.span
    assert {each.stream for each in done} == {7}
    assert done[0].span == 0 and done[0].kernel == "at::native::vectorized_elementwise_kernel"


def calls(*chain):
    """Each function, such as `suite test_a`, runs an op of 1 µs and then the next function.

    The last launches a kernel of 100 µs. `checks`, `makes` and `draws` say that it compares
    results, takes no tensor, or draws random numbers.
    """
    spans, done = [], []
    for role, name, *traits in map(str.split, chain):
        checks = name.startswith("test") or "checks" in traits
        function = Function(name, "m", Location("m.py", 1), ROLES[role], checks)
        parent = spans[-1] if spans else None
        spans.append(Span(Form.FUNCTION, function, parent, takes_tensors="makes" not in traits))
        op = "aten::randn" if "draws" in traits else "aten::mul"
        done.append(Activity(op, "op", False, len(done), 1, len(done), len(spans) - 1))
    done.append(Activity("kernel", "kernel", True, 50, 100, 50, len(spans) - 1))
    return [(call.function, call.us) for call in Attribution(spans, done).calls()]


@pytest.mark.parametrize(
    ("chain", "found"),
    [
        (["project outer", "project inner"], ("outer", 102)),
        (["suite helper", "project op"], ("op", 101)),
        (["library model", "project op"], ("op", 101)),
        (["suite helper", "library op"], ("op", 101)),
        (["suite outer", "suite inner"], ("outer", 102)),
        (["suite compare checks", "suite op"], ("op", 101)),
        (["suite case makes", "suite op"], ("op", 101)),
        (["project case makes draws", "project op"], ("op", 101)),
        (["project table makes", "project op"], ("table", 102)),
        (["project verify", "project compare checks", "project op"], ("op", 101)),
        (["suite with_ref", "project op"], ("op", 101)),
        (["project mask makes"], ("mask", 101)),
        (["project guard.<locals>.wrapper", "project op"], ("op", 102)),
        ([], ("kernel", 100)),
    ],
)
def test_the_call_is_the_outermost_function_that_does_not_merely_drive(chain, found):
    assert calls("library plugin", "suite test_it", *chain) == [found]


def test_a_reference_is_no_call_even_with_a_kernel_of_its_own():
    assert calls("suite test_it", "suite norm_ref") == []


def test_all_of_a_graph_that_the_test_replays_is_one_call():
    done = [Activity("copy", "copy", False, 0, 100, 7), Activity("k", "k", True, 100, 50, 7)]
    assert [(call.function, call.us) for call in Attribution([], done).calls()] == [("k", 150)]


def test_work_that_overlaps_counts_once():
    span = Span(Form.FUNCTION, Function("op", "m", Location("m.py", 1), Role.PROJECT))
    done = [Activity("k", "k", True, start, us, 0, 0) for start, us in [(0, 10), (5, 9), (90, 2)]]
    (call,) = Attribution([span], done).calls()
    assert (call.us, call.work[0].us, call.work[0].count) == (16, 21, 3)


@pytest.mark.parametrize(
    ("path", "module", "role"),
    [
        ("top/ops.py", "ops", Role.PROJECT),
        ("top/queue.py", "queue", Role.PROJECT),
        ("top/latest/contest.py", "latest.contest", Role.PROJECT),
        ("top/cases.py", "cases", Role.SUITE),
        ("top/tests/utils.py", "tests.utils", Role.SUITE),
        ("top/pkg/testing.py", "pkg.testing", Role.SUITE),
        ("top/conftest.py", "conftest", Role.SUITE),
        ("top/.venv/site-packages/pkg/ops.py", "pkg.ops", Role.LIBRARY),
        ("top/.venv/site-packages/torch/nn.py", "torch.nn", None),
        ("python/queue.py", "queue", None),
    ],
)
def test_whose_code_a_file_is(tmp_path, path, module, role):
    (file := tmp_path / path).parent.mkdir(parents=True)
    file.touch()
    top = tmp_path / "top"
    assert role_of(str(file), module, str(top), {str(top / "cases.py")}) is role
