"""What a pull request that edits one kernel costs through the service, beside its baseline.

    python -m benchmarks.pull_request CHECKOUT TEST_LIST [--with REQ]...

TEST_LIST has one of pytest's arguments a line. Every job starts with cold caches. The kernel is
the one whose launches took the median time on base, and it gets a barrier. The suite's own needs
must be importable through PYTHONPATH. `docs/benchmarks.md` has the figures.
"""

import argparse
import ast
import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.liger import PLUGINS
from passblame.config import CONFIG_PATH
from passblame.results import Section
from passblame.service import ingest
from passblame.spec import from_json
from tests.github_standin import StandIn, files_of
from tests.service.bots import Bot, variables

SECONDS = 3600
SET_CHILD_SUBREAPER = 36


def used() -> float:
    """By all that have ended, orphans too."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def edited(files: dict[str, bytes], base: Section) -> dict[str, str]:
    seconds = Counter()
    for launch in base.launches:
        seconds[launch.location] += launch.seconds
    place, _ = seconds.most_common()[len(seconds) // 2]
    lines = files[place.path].decode().splitlines(keepends=True)
    functions = (each for each in ast.parse("".join(lines)).body if hasattr(each, "args"))
    kernel = next(each for each in functions if each.lineno == place.line)
    lines.insert(kernel.body[0].lineno - 1, "    tl.debug_barrier()\n")
    print(f"edited {kernel.name} in {place.path}, one of {len(seconds)} kernels")
    return {place.path: "".join(lines)}


def measure(files: dict[str, bytes], config: dict, edit: dict[str, str]) -> tuple:
    """The CPU time of base and of head, and the tests that head was limited to."""
    with tempfile.TemporaryDirectory() as folder, StandIn(Path(folder, "github")) as hub:
        bot = Bot(hub, variables(hub, Path(folder, "data"), sandbox="none", local_jobs=1))
        repo, before = hub.create_repo("example/suite", files), used()
        repo.commit({CONFIG_PATH: json.dumps(config | {"baselines": "on-push"})})
        hub.wait_for(lambda: any(job.state.over for job in bot.rows("jobs")), SECONDS)
        bot.settle()
        (job,) = bot.rows("jobs")
        base, between = ingest.side_of(bot.service.database, job, "base"), used()
        assert base.complete, base.end
        edit |= edit or edited(files, base)
        pull = repo.open_pull(edit)
        hub.wait_for(lambda: pull.check and pull.check.conclusion, SECONDS)
        bot.settle()
        after, later = used(), [each for each in bot.rows("jobs") if each.id != job.id]
        first = min(later, key=lambda each: each.created_at)
        head = ingest.side_of(bot.service.database, first, "head")
        reused = sum(launch.reused for launch in head.launches)
        print(
            f"  {pull.check.conclusion}, in {len(later)} job(s): {len(head.tests)} tests,", end=""
        )
        print(f" {reused} of {len(head.launches)} launches as on base")
        bot.stop()
    return between - before, after - between, from_json(first.spec).only_tests


def importing(checkout: Path, tests: list[str], pins: list[str], files: tuple[str, ...]) -> float:
    own = [each for each in tests if ".py" not in each or each.startswith(files)]
    command = [sys.executable, "-m", "passblame", "run", *(f"--with={pin}" for pin in pins)]
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(checkout / "src")])
    before = used()
    subprocess.run(
        [*command, "--device", "cpu", "--", "--collect-only", *own],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
    )
    return used() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("--with", dest="pins", action="append", default=[])
    given = parser.parse_args()
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(PLUGINS), os.environ.get("PYTHONPATH", "")])
    tests = ["-p", "offline", *given.tests.read_text(encoding="utf-8-sig").splitlines()]
    found = files_of(given.checkout).items()
    files = {n: text for n, text in found if not n.startswith(".") and "__pycache__" not in n}
    config = {"tests": tests, "packages": given.pins, "matrix": [{"name": "a", "device": "cpu"}]}
    edit: dict[str, str] = {}

    base, head, _ = measure(files, config, edit)
    print(f"base {base:.0f} s of CPU, the pull request {head:.1f} s: {head / base:.0%}", flush=True)
    traced, head, selected = measure(files, config | {"select": True}, edit)
    imports = importing(given.checkout, tests, given.pins, selected or ("",))
    print(f"with selection: base {traced:.0f} s, the pull request {head:.1f} s, of {selected}")
    print(f"less {imports:.1f} s of imports: {(head - imports) / base:.1%} of the first base")


if __name__ == "__main__":
    main()
