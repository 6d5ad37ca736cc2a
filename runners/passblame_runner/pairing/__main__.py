"""Pairs the launches that two sides saved, in head's environment, and writes their section."""

import argparse
import time
import warnings
from pathlib import Path

from passblame_runner.environment import describe
from passblame_runner.gpus import DEFAULT_ARCH
from passblame_runner.pairing.pairs import Pairing
from passblame_runner.pairing.sides import read_sides
from passblame_runner.records import PAIRING, RESULTS_FILE, End, to_line


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m passblame_runner.pairing", description=__doc__)
    parser.add_argument("results", type=Path, help="the file that holds the sides' sections")
    parser.add_argument("--base", type=Path, required=True, help="base's `--save` folder")
    parser.add_argument("--head", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arch", default=DEFAULT_ARCH)
    parser.add_argument("--seconds", type=float, default=1800, help="the time limit")
    parser.add_argument("--profile", action="store_true", help="time the launches")
    parser.add_argument("--same-code", action="store_true", help="both sides ran one checkout")
    return parser.parse_args()


def main() -> None:
    options, began = parse_arguments(), time.monotonic()
    warnings.simplefilter("ignore")  # the compiler has given them to the tests already
    sides = read_sides(options.results, {"base": options.base, "head": options.head})
    # The driver is not asked. Once it has been, no fork of this process could use the GPU.
    environment, _ = describe(PAIRING, None, sides["head"].device, options.arch, sides["head"].gpus)
    deadline = began + options.seconds
    pairing = Pairing(sides["base"], sides["head"], options.profile, options.same_code, deadline)
    options.out.mkdir(parents=True, exist_ok=True)
    with (options.out / RESULTS_FILE).open("a", buffering=1, encoding="utf-8") as results:
        results.write(to_line(environment))
        count = 0
        for pair in pairing.pairs():
            results.write(to_line(pair))
            count += 1
        results.write(to_line(End(0, 0, seconds=round(time.monotonic() - began, 3), pairs=count)))


if __name__ == "__main__":
    main()
