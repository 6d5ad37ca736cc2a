"""How often a step is placed at the right pair of runs, and how often a steady series gets one.

    python -m benchmarks.change_points [--series 2000]

The series are seeded. Noise is normal in the logarithm, and independent from run to run.
"""

import argparse
import math
import random

from passblame.history import change_points

SHORTEST = 2  # runs on each side of a step
SPIKE = (0.15, 0.5)  # by how much a bad night is worse


def placed(series: int, noise: float, steps: tuple[float, float], longest: int = 120) -> float:
    """The share that get just the right cut. Steps go either way, and half are under 5 runs old."""
    chance, right = random.Random(1), 0
    for _ in range(series):
        length = chance.randint(2 * SHORTEST, longest)
        oldest = length - SHORTEST
        age = chance.randint(SHORTEST, chance.choice((min(4, oldest), oldest)))
        step = math.log1p(chance.uniform(*steps)) * chance.choice((-1, 1))
        levels = [0.0] * (length - age) + [step] * age
        values = [math.exp(chance.gauss(level, noise)) for level in levels]
        right += [each.index for each in change_points(values)] == [length - age]
    return right / series


def false_alarms(series: int, noise: float, length: int, spikes: float = 0.0) -> float:
    """The share of steady series that get any cut. `spikes` is the share of bad nights."""
    chance = random.Random(2)

    def value() -> float:
        spike = chance.uniform(*SPIKE) if chance.random() < spikes else 0.0
        return math.exp(chance.gauss(0, noise)) * (1 + spike)

    found = (change_points([value() for _ in range(length)]) for _ in range(series))
    return sum(map(bool, found)) / series


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=2000)
    series = parser.parse_args().series
    for noise, steps in (
        (0.01, (0.1, 0.5)),
        (0.01, (0.1, 0.1)),
        (0.02, (0.2, 0.2)),
        (0.02, (0.1, 0.1)),
    ):
        share = placed(series, noise, steps)
        print(f"noise {noise:.0%}, steps of {steps[0]:.0%} to {steps[1]:.0%}: {share:.1%} placed")
    for noise, spikes in ((0.01, 0.0), (0.05, 0.0), (0.01, 0.05)):
        shares = (f"{false_alarms(series, noise, n, spikes):.1%} of {n} runs" for n in (6, 20, 90))
        print(f"noise {noise:.0%}, {spikes:.0%} bad nights: a false cut in {', '.join(shares)}")


if __name__ == "__main__":
    main()
