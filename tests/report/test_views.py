import dataclasses
import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from passblame.compare import compare
from passblame.report import MARKER, CellResult, Report, Summary, annotations, render
from passblame.report.layout import levels
from passblame.templating.rendering import BUDGET_BYTES
from passblame_runner.records import Depth, Kind, Location
from tests.report.rendered import Rendered
from tests.results.samples import (
    PASS,
    TEST,
    crash,
    failed,
    fault,
    launch,
    miscompile,
    passed,
    reproducer,
    section,
    skipped,
    unjudged,
)

REFERENCE = Path(__file__).parents[2] / "docs/reference"
DOC = (REFERENCE / "reports.md").read_text() + (REFERENCE / "json.md").read_text()
HEALTHY = launch(test="tests/test_add.py::test_add", kernel="kernels.add")
RIGHT = launch()
WRONG = launch(miscompile())


def cell(*head, base=(RIGHT,), name="default", before="3.8.0", **options):
    sides = section(HEALTHY, *base, version=before), section(HEALTHY, *head)
    return CellResult(name, compare(*sides, **options))


def report(*cells, **fields):
    return Report(cells, "a1b2c3d" + "0" * 33, "9f8e7d6" + "0" * 33, **fields)


def comment(*cells, **fields):
    return render(report(*cells, **fields), "comment")


def test_the_comment_is_the_one_in_the_doc():
    head = (dataclasses.replace(each, depth=Depth.PTX) for each in (HEALTHY, WRONG))
    text = comment(
        CellResult("default", compare(section(HEALTHY, RIGHT, version="3.5.1"), section(*head)))
    )
    assert text.startswith(f"{MARKER}\n### ❌ 1 miscompile\n")
    assert text in DOC


def test_json_has_the_fixed_fields():
    head = (launch(miscompile(), sampled=True), unjudged(ordinal=1), failed("t.py::x"))
    found = json.loads(render(report(cell(*head, base=[launch(), unjudged(ordinal=1)])), "json"))
    assert found["verdict"] == "regressed"
    assert found["launches"].items() >= {"judged": 2, "sampled": 1, "not_judged": 1}.items()
    wrong, failure = found["findings"]
    expected = {"kind": "wrong-values", "status": "new", "tests": [TEST], "kernel": "pool_kernel"}
    assert wrong.items() >= expected.items()
    assert wrong["culprit"].items() >= {"pass": PASS, "confidence": "confirmed"}.items()
    assert (failure["kernel"], failure["culprit"]) == (None, None)
    fields = [*found, *found["launches"], *wrong, *wrong["culprit"], *found["cells"][0]]
    assert [name for name in fields if f"`{name}`" not in DOC] == []


def test_the_json_view_does_not_import_jinja():
    code = "import sys, passblame.report as r; r.render(r.Report(()), 'json'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "passblame.report" in modules
    assert "jinja2" not in modules


def test_it_says_what_to_do_next():
    assert "Next: stay on Triton 3.5.1 until" in comment(cell(WRONG, before="3.5.1"))
    assert "Next: report it to the compiler's" in comment(cell(WRONG))
    assert "Next: fix the code or the test." in comment(cell(RIGHT, failed("t.py::x")))


def test_a_missing_package_is_said_to_be_one():
    lacking = dataclasses.replace(
        failed("t.py"), message="ModuleNotFoundError: No module named 'a'"
    )
    assert "Next: add that package" in comment(cell(RIGHT, lacking))
    nothing_ran = CellResult("default", compare(section(lacking), section(lacking)))
    assert "Next: add that package" in comment(nothing_ran)


def test_it_says_whose_change_it_is():
    assert "Both sides use Triton 3.8.0: this PR exposed a bug" in comment(cell(WRONG))
    assert "exposed" not in comment(cell(WRONG, before="3.5.1"))
    assert "exposed" not in comment(cell(launch(fault())))


def test_a_compiler_built_from_source_is_not_the_release():
    base = section(launch(), packages={"triton": "3.8.0+git1"})
    head = section(WRONG, packages={"triton": "3.8.0+git2"})
    text = comment(CellResult(comparison=compare(base, head)))
    assert "exposed" not in text
    assert "--with" not in text


def test_a_crash_says_where_it_died_or_lists_candidates():
    assert "dies later, in `to-llvm`" in comment(cell(launch(crash(died_in="to-llvm"))))
    text = comment(cell(launch(crash(None, candidates=("a", "b")))))
    assert "no single pass could be named" in text
    assert "Passes that may be at fault: `a`, `b`." in text


def test_the_command_survives_a_shell():
    test = '-t.py::test[it\'s $(x); `y` "z"]'
    text = comment(cell(launch(miscompile(), test=test)))
    (line,) = re.findall("^passblame run.*", Rendered(text).text, re.MULTILINE)
    assert shlex.split(line)[-2:] == ["--", f"./{test}"]


def test_it_says_where_the_bundle_is():
    found = cell(launch(miscompile(reproducer=reproducer())))
    bundle = reproducer().bundle
    text = comment(replace(found, url="https://ci.test/1"))
    assert "[the job's output](https://ci.test/1)" in text
    assert "reduced from 212 to 9 ops" in text
    assert reproducer().report in text
    linked = comment(replace(found, downloads={bundle: "https://ci.test/b"}))
    assert Rendered(linked).links == ["https://ci.test/b"]
    local = render(report(replace(found, folder="my out")), "text")
    assert f"passblame replay 'my out/artifacts/{bundle}'" in local


def test_a_clean_run_needs_no_comment_and_says_what_it_covers():
    clean = report(cell(launch()))
    assert not clean.needs_comment
    assert render(clean, "status") == "No new findings. 2 launches judged with no GPU"
    assert "races between warps are not seen" in render(clean, "check-summary")
    on_gpu = compare(None, section(launch(), device="cuda", gpu="H100"))
    text = render(Report((CellResult(comparison=on_gpu),)), "text")
    assert "H100" in text
    assert "no GPU" not in text


def test_what_was_not_judged_is_never_shown_as_clean():
    partly = report(cell(unjudged(unsupported=("tt.asm",)), base=[unjudged()]))
    for view in ("comment", "text", "status", "check-title"):
        assert "but 1 launch not judged" in render(partly, view)
    assert "✅" not in render(partly, "comment")
    assert "inline PTX (1 launch). Unsupported ops: `tt.asm`." in render(partly, "comment")


def test_a_suspected_finding_says_why():
    text = comment(cell(WRONG, base=[unjudged()]))
    assert "Inconclusive: 1 suspected finding" in text
    assert "not judged on base, so it may not be new" in text


def test_a_broken_job_shows_its_error_and_log():
    head = section(error="the install failed")
    head = replace(head, end=replace(head.end, log="no matching distribution"))
    broken = report(CellResult(comparison=compare(section(launch()), head)))
    assert render(broken, "status") == "Inconclusive: the job broke on head: the install failed"
    assert "no matching distribution" in render(broken, "comment")
    assert "no matching distribution" in render(broken, "text")
    assert broken.needs_comment


def test_what_does_not_count_is_listed():
    base = [launch(), failed("a.py::x"), passed("b.py::gone"), failed("c.py::x")]
    head = [WRONG, passed("a.py::x"), skipped("c.py::x")]
    settled = report(cell(*head, base=base, accepted={"wrong-values-450b4d6a": "known upstream"}))
    text = render(settled, "comment")
    assert "1 finding accepted · 1 test gone · 1 test now skipped" in text
    assert "| accepted: known upstream |" in text
    assert "`b.py::gone`" in text
    found = json.loads(render(settled, "json"))
    assert [each["status"] for each in found["findings"]] == ["fixed", "missing"]
    assert [each["accepted"] for each in found["accepted"]] == ["known upstream"]


def test_a_net_loss_of_tests_gets_a_comment_though_it_is_clean():
    many = [launch(test=f"a.py::test[{n}]") for n in range(100)]
    fewer = report(cell(many[0], base=many))
    assert (fewer.verdict, fewer.needs_comment) == ("clean", True)
    assert "No new findings, but 99 tests fewer than on base" in render(fewer, "comment")
    moved = [replace(each, test=each.test.replace("a.py", "b.py")) for each in many]
    assert not report(cell(*moved, base=many)).needs_comment


def test_lost_coverage_says_why_and_how_to_accept_it():
    text = comment(cell(skipped()))
    assert "Inconclusive: 1 test no longer checked" in text
    assert f"**`{TEST}` is now skipped**<br>The reason given: needs sm" in text
    assert "/passblame accept lost-coverage-" in text


def test_a_finding_that_does_not_block_is_still_told():
    advisory = report(cell(WRONG, blocking={Kind.CRASH}))
    assert (advisory.verdict, advisory.needs_comment) == ("clean", True)
    assert render(advisory, "status").startswith("1 miscompile (not blocking)")
    assert annotations(advisory)[0].level == "warning"


def test_one_cause_in_many_cells_is_shown_once_beside_the_other_cells():
    cells = (
        cell(WRONG, name="h100"),
        cell(WRONG, name="a100"),
        cell(WRONG, base=[WRONG], name="a10"),
        CellResult("b200", failure="no runner picked it up"),
        CellResult("l4", progress="running the tests"),
    )
    text = comment(*cells)
    assert text.count("**Wrong values") == 1
    assert "in cells `h100`, `a100`." in text
    assert "| `b200` | | ⚠️ no runner picked it up |" in text
    assert "| `l4` | | ⏳ running the tests |" in text
    assert render(report(*cells), "check-title").startswith("1 miscompile so far (4 of 5 cells")


def test_a_matrix_is_clean_only_when_every_cell_is():
    waiting = report(cell(launch()), CellResult("l4"))
    assert (waiting.verdict, waiting.pending, waiting.needs_comment) == (
        "inconclusive",
        True,
        False,
    )
    assert render(waiting, "check-title") == "Running: 1 of 2 cells done"
    lost = report(cell(launch()), CellResult("l4", failure="timed out"))
    assert render(lost, "status") == "Inconclusive: no answer from 1 of 2 cells"
    assert report().verdict == "inconclusive"


def test_it_says_what_changed_since_the_last_push():
    first = replace(report(cell(WRONG, failed("a.py::x"))), head_commit="1" * 40).summary()
    previous = Summary.from_json(first.to_json())
    assert previous == first
    now = cell(launch(crash()), failed("a.py::x"))
    assert "since the last push: 1 new, 1 fixed, 1 still there" in comment(now, previous=previous)
    for blind in (
        comment(cell(unjudged(), base=[unjudged()]), previous=previous),
        comment(cell(base=[passed()]), previous=previous),
        comment(cell(launch()), previous=previous, test_filter="add"),
    ):
        assert "since the last push: 2 no longer seen" in blind


def test_a_filtered_run_says_so():
    filtered = report(cell(launch()), test_filter="pool", cells_left_out=("a100",))
    assert "only the tests matching `pool` ran. Cells left out" in render(filtered, "comment")
    assert render(filtered, "status").startswith("Filtered run:")


def test_a_status_fits():
    status = render(report(cell(launch(miscompile(), kernel="\U0001f600" * 300))), "status")
    assert len(status) == 140
    assert max(status) <= "\uffff"


def test_annotations_stand_at_the_line_and_inside_the_repository():
    outside = ["/usr/lib/k.py", "../k.py", ".venv/site-packages/k.py"]
    head = [launch(crash(), kernel=f"k.k{len(at)}", location=Location(at, 1)) for at in outside]
    found = annotations(report(cell(launch(miscompile(), fault()), *head)))
    assert [(each.path, each.line, each.level) for each in found] == [
        ("kernels.py", 12, "failure"),
        ("kernels.py", 20, "failure"),
    ]
    assert PASS in found[0].title
    assert "28 elements past" in found[1].message
    many = [launch(fault(), kernel=f"k.k{n}") for n in range(60)]
    assert len(annotations(report(cell(*many)))) == 50


def test_the_budget_drops_sections_in_order_and_says_so():
    def shortened(findings, lines):
        text = "x" * 79 + "\n"
        reduced = replace(reproducer(), report=text * 200)
        problem = miscompile(ir_diff=text * lines, reproducer=reduced)
        big = report(cell(*(launch(problem, kernel=f"k.k{n}") for n in range(findings))))
        body = render(big, "comment")
        assert len(body.encode()) <= BUDGET_BYTES
        assert f"{findings} miscompile" in body
        assert body.count("<details>") == body.count("</details>")
        assert len(json.loads(render(big, "json"))["findings"]) == findings
        return "".join(re.findall(r"Left out: (.*?)\.", body))

    assert shortened(1, 100) == ""
    assert shortened(5, 100) == "bug reports"
    assert shortened(200, 100) == "bug reports, later findings' evidence"
    assert shortened(200, 300).endswith("the folded lists")
    assert f"{BUDGET_BYTES:,} bytes" in DOC
    assert [name for name in levels()[0]["show"] if f"`show.{name}`" not in DOC] == []
