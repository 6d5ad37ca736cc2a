"""Jobs that run a repository's own command, from its commits to the verdict."""

from dataclasses import replace

import pytest

from passblame import phases
from passblame.compare import compare
from passblame.environments.git import Remote
from passblame.environments.workspace import Host
from passblame.jobs.execute import Execution
from passblame.report import CellResult, Report, render
from passblame.results import Results, read_results
from passblame.spec import Cell, JobKind, JobSpec, Recipe, Side, SpecError, from_json, to_json
from tests.environments.projects import commit
from tests.results.formats import samples

# `fluke` is slow on head's first run only. The file is appended to, as some tools do.
BENCH = """
echo "$(cat side)" $(cat "${PASSBLAME_ROWS:-/dev/null}") >> "$1"
fluke=1.0; [ -e ran ] || fluke=$(cat time); touch ran
printf 'N,real (ms),fluke (ms),steady (ms)\\n8,%s,%s,1.0\\n' $(cat time) $fluke >> out.csv
"""


class Job:
    def __init__(self, folder, command, results, base, head):
        source, recipe = folder / "source", Recipe(command=command, results=results)
        sides = {"base": base, "head": head}
        both = (Side(name, commit(source, files), recipe) for name, files in sides.items())
        self.spec = JobSpec("1", JobKind.VALIDATE, "o/n", Cell(), tuple(both))
        self.out = folder / "out"
        self.execution = Execution(Host(None, True), folder / "scratch", Remote(str(source), None))

    def run(self, spec=None):
        self.execution.run(from_json(to_json(spec or self.spec)), self.out)
        return read_results(self.out / "results.jsonl")


def test_a_suspect_is_run_again_in_turns_and_convicted_or_cleared(tmp_path):
    base = {"bench.sh": BENCH, "side": "base", "time": "1.0"}
    head = {"side": "head", "time": "1.3"}
    job = Job(tmp_path, f"sh bench.sh {tmp_path}/log", "out.csv", base, head)
    first = job.run()
    sides = first.side("base"), first.side("head")
    comparison = compare(*sides)
    assert [(f.kernel, f.status) for f in comparison.findings] == [
        ("fluke", "suspected"),
        ("real", "suspected"),
    ]
    planned = phases.next_job(phases.Progress(*sides), comparison, phases.Rules(), job.spec)
    again = job.run(planned.spec)

    def settle(retried, **rules):
        progress = phases.Progress(*sides).after(planned, retried)
        return phases.comparison(progress, phases.Rules(**rules))

    turns = [line.split(" ", 1) for line in (tmp_path / "log").read_text().splitlines()[2:]]
    assert [side for side, _ in turns] == ["base", "head", "head", "base"] * 3
    assert {rows for _, rows in turns} == {"fluke N=8 real N=8"}

    settled = settle(again)
    (finding,) = settled.findings
    assert (settled.verdict, finding.status, finding.tests) == ("regressed", "new", ("real N=8",))
    assert compare(again.side("base"), again.side("head")).findings[0].status == "new"
    report = Report((CellResult(comparison=settled),))
    assert "confirmed by running base and head in turns, 6 times" in render(report, "comment")
    assert "1 cleared by running base and head in turns" in render(report, "text")
    assert settle(again, accepted={finding.id: "worth it"}).verdict == "clean"
    assert {f.status for f in settle(Results(())).findings} == {"suspected"}


def test_failing_tests_are_results_and_not_a_broken_command(tmp_path):
    base, head = ({"t.txt": samples.junit(a=outcome)} for outcome in ("passed", "failed"))
    job = Job(tmp_path, "mkdir r; cp t.txt r/t.xml; ! grep -q failure t.txt", "r/*.xml", base, head)
    results = job.run()
    comparison = compare(results.side("base"), results.side("head"))
    assert (comparison.verdict, comparison.doubts) == ("regressed", ())
    assert results.side("head").environment.commit == job.spec.sides[1].commit


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("true", "exited with code 0 and wrote no results at `old.csv`"),
        ("echo 1,2,3,4 >> old.csv; exit 3", "the command exited with code 3"),
        ("echo 3,4,5,fast >> old.csv", "old.csv: line 2: 'fast' is not a number"),
        ("cp old.csv ../mine.csv; ln -sf ../mine.csv old.csv", "leads outside the checkout"),
    ],
)
def test_a_command_that_gives_no_results_breaks_its_side(tmp_path, command, error):
    job = Job(tmp_path, command, "old.csv", {"old.csv": samples.perf_report()}, {"a": "b"})
    head = job.run(replace(job.spec, sides=job.spec.sides[1:])).side("head")
    assert error in head.end.error
    assert compare(None, head).verdict == "inconclusive"


def test_a_command_needs_its_results():
    spec = JobSpec("1", JobKind.VALIDATE, "", Cell(), (Side("head", None, Recipe(command="x")),))
    with pytest.raises(SpecError, match="needs both"):
        from_json(to_json(spec))


def to_the_end(job):
    first = job.run()
    progress = phases.Progress(first.side("base"), first.side("head"))
    so_far = phases.comparison(progress, phases.Rules())
    planned = phases.next_job(progress, so_far, phases.Rules(), job.spec)
    progress = progress.after(planned, job.run(planned.spec))
    return phases.comparison(progress, phases.Rules())


COMMITTED = "N,k (ms)\n8,1.0\n9,1.0\n"


@pytest.mark.parametrize("results", ["r/all.csv", "r"])
@pytest.mark.parametrize(
    "command",
    [
        # As Liger does without `--overwrite`: a row that is there already stays as it is.
        "cp r/all.csv x; grep -q ^8, x || echo 8,$(cat r/time.csv) >> x; mv x r/all.csv",
        "echo 8,$(cat r/time.csv) >> r/all.csv",
    ],
)
def test_only_rows_that_were_measured_count(tmp_path, command, results):
    base = {"r/all.csv": COMMITTED, "r/time.csv": "1.0"}
    job = Job(tmp_path, command, results, base, {"r/time.csv": "10.0"})
    comparison = to_the_end(job)
    (finding,) = comparison.findings
    assert (comparison.verdict, comparison.rows.measured) == ("regressed", 1)
    assert (finding.rows[0].loss, finding.rows[0].rounds) == (pytest.approx(10), 6)
    assert (tmp_path / "scratch/head/checkout/r/all.csv").read_text() == COMMITTED


@pytest.mark.parametrize("runs", [1, 2, 5])
def test_a_command_that_dies_on_head_in_the_rounds_is_not_clean(tmp_path, runs):
    command = "echo >> ran; [ $(wc -l < ran) -le $(cat runs) ]; cp rows out.csv"
    base = {"rows": "N,k (ms)\n8,1.0\n", "runs": "99"}
    head = {"rows": "N,k (ms)\n8,2.0\n", "runs": str(runs)}
    comparison = to_the_end(Job(tmp_path, command, "out.csv", base, head))
    (lost,) = (finding for finding in comparison.findings if finding.loss)
    assert comparison.verdict != "clean"
    assert "the command exited with code 1" in lost.problem.message
