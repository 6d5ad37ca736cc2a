"""The benchmark's command line."""

import argparse
from pathlib import Path

from . import __doc__ as usage
from .oracle import record
from .selection import COUNT, SEED, draw, originals, write


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.mutants",
        description=usage,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    seeded = argparse.ArgumentParser(add_help=False)
    seeded.add_argument("--seed", type=int, default=SEED)
    seeded.add_argument("--count", type=int, default=COUNT)

    listing = commands.add_parser("list", parents=[seeded])
    listing.add_argument("--write", type=Path, metavar="DIR", help="also write their test files")

    oracle = commands.add_parser("oracle", parents=[seeded])
    oracle.add_argument("out", type=Path, help="if it exists, only what it lacks is run")
    oracle.add_argument("--jobs", type=int, default=14, help="processes at once")
    oracle.add_argument("--seconds", type=int, default=10, help="after which a test has hung")

    score = commands.add_parser(
        "score", allow_abbrev=False, epilog="Other options go to `passblame run`."
    )
    score.add_argument("oracle", type=Path)
    score.add_argument("--jobs", type=int, default=1, help="runs of passblame at once")
    score.add_argument("--only", action="append", metavar="GLOB", help="of the mutants' ids")
    score.add_argument("--keep", type=Path, metavar="DIR", help="for the tests and the reports")
    return parser


def main() -> int:
    parser = make_parser()
    given, options = parser.parse_known_args()
    if given.command == "score":
        # The GPU's machine need not have passblame's dependencies.
        from .score import score

        return score(given.oracle, given.only, given.keep, given.jobs, options)
    if options:
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    if given.command == "oracle":
        return record(given.out, given.seed, given.count, given.jobs, given.seconds)
    mutants = draw(given.seed, given.count)
    for mutant in mutants:
        print(f"{mutant.family:9} {mutant.id}, {mutant.description}")
    if given.write:
        write(originals() + mutants, given.write)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
