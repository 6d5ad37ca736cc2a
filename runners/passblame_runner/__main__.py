"""Runs one side of a job in the current folder, and appends its section to the results."""

import argparse
import math
import os
import tempfile
from pathlib import Path

from passblame_runner.arguments import (
    DROP_ABSENT,
    DROP_ABSENT_HELP,
    asked_configs,
    is_script,
    to_run,
)
from passblame_runner.environment import describe
from passblame_runner.gpus import DEFAULT_ARCH, GPUS
from passblame_runner.node_ids import PLACES
from passblame_runner.recording.settings import Settings
from passblame_runner.records import RESULTS_FILE, End, to_line
from passblame_runner.supervisor.progress import Progress
from passblame_runner.supervisor.section import Plan, Section
from passblame_runner.supervisor.workers import Workers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m passblame_runner", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--side", default="head", choices=["base", "head"])
    parser.add_argument("--commit")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--arch", default=DEFAULT_ARCH, choices=list(GPUS))
    parser.add_argument("--seconds", type=float, help="the time limit")
    parser.add_argument("--only", type=Path, help="a file of the tests to run, one id a line")
    parser.add_argument("--top", type=Path, default=".", help="the top of the checkout")
    parser.add_argument("--seeds", type=int, default=0, help="further runs of each test")
    parser.add_argument("--seed-seconds", type=float, default=math.inf, help="for all such runs")
    parser.add_argument("--in-order", action="store_true", help="also run --only's in their order")
    parser.add_argument("--cache", type=Path, help="a compile cache to read and write")
    parser.add_argument("--reduce", action="store_true", help="make reproducers")
    parser.add_argument("--save", type=Path, help="a folder to save the launches in, for pairing")
    parser.add_argument("--evidence", type=Path, help="a folder with what base has shown")
    parser.add_argument("--keep-evidence", action="store_true", help="for head to reuse")
    parser.add_argument("--trace-uses", action="store_true", help="for head to select its tests")
    parser.add_argument("--selected", action="store_true", help="--only stands for the suite")
    parser.add_argument("--shard", type=int, nargs=2, default=(0, PLACES), help="of the places")
    parser.add_argument("--progress", type=Path, help="a file to keep the counts so far in")
    parser.add_argument(DROP_ABSENT, action="store_true", help=DROP_ABSENT_HELP)
    parser.add_argument("pytest_args", nargs="*")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    only = options.only.read_text(encoding="utf-8").split("\n") if options.only else []
    configs, given = asked_configs(options.pytest_args)
    with (
        (out / RESULTS_FILE).open("a", encoding="utf-8") as results,
        tempfile.TemporaryDirectory(prefix="passblame-", ignore_cleanup_errors=True) as folder,
        to_run(given, options.drop_absent) as arguments,
    ):
        environment, error = describe(options.side, options.commit, options.device, options.arch)
        results.write(to_line(environment))
        results.flush()
        if error:
            results.write(to_line(End(0, 0, error)))
            return
        # A GPU needs the compile, and may give other results each time.
        scratch, reuses = Path(folder), environment.device == "cpu"
        (scratch / "journals").mkdir()
        settings = Settings(
            root=os.getcwd(),
            top=str(options.top.resolve()),
            out=str(out),
            journals=str(scratch / "journals"),
            cache=str((options.cache or scratch / "cache").resolve()),
            device=environment.device,
            arch=environment.arch,
            selection=str(scratch / "selection.json"),
            reduce=options.reduce,
            save=options.save and str(options.save.resolve()),
            drop_absent=options.drop_absent,
            configs=configs,
            evidence=str(options.evidence.resolve()) if options.evidence and reuses else None,
            keep_evidence=options.keep_evidence and reuses,
            trace_uses=options.trace_uses,
        )
        tests = [test for test in only if test]
        # Asked of all the arguments: dropping one must not make a script of the next.
        script = is_script(given)
        retries = options.seeds, options.seed_seconds, options.in_order
        plan = Plan(tests, options.seconds, *retries, tuple(options.shard), options.selected)
        progress = options.progress and Progress(scratch / "journals", options.progress)
        workers = Workers(settings, arguments, script, progress)
        results.write(to_line(Section(workers, plan, results).run()))


if __name__ == "__main__":
    main()
