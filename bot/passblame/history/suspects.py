"""Which rows of two stored runs are worth running again."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from passblame.history.noise import MARGIN, limit, logs, noise

USUAL_RUNS = 5
# A kernel's rows move together. When enough of its quiet ones have, the rest need less proof.
TOGETHER_FLOOR = 0.05
TOGETHER_ROWS = 3
TOGETHER_SHARE = 0.3
QUIET = 0.035  # the most noise that a quiet row has
# A slow host shows in the launch-bound rows of many kernels at once, and spares the others.
HOST_KERNELS = 5
HOST_MARGIN = 1.5
MAX_WIDENING = 3.0

_TOGETHER = math.log1p(TOGETHER_FLOOR)


@dataclass(slots=True)
class Move:
    """One row from base to head. Changes are logarithms, and above zero is worse."""

    group: str
    change: float
    exact: bool
    spread: float  # of the two runs' own samples
    noise: float | None = None
    from_usual: float = math.inf  # head against the last few runs

    def learn(self, earlier: Sequence[float], head: float, sign: int) -> None:
        """`earlier` ends with base."""
        self.noise = noise(earlier)
        if self.noise is not None and (last := logs(earlier[-USUAL_RUNS:])):
            self.from_usual = sign * (math.log(head) - median(last))


@dataclass(frozen=True)
class Nomination:
    limits: Sequence[float]  # the change that each move was held against
    suspects: Sequence[int]  # indices of moves
    widening: float  # what the noise of timings was multiplied by


def nominate(moves: Sequence[Move]) -> Nomination:
    known = [(move, move.noise) for move in moves if move.noise is not None and not move.exact]
    widening = _widening(known)
    together = _moved_together(known, widening)
    # A row that is too young takes after the noisier of its elders.
    elders = sorted(own for _, own in known)
    young = max(limit(None), limit(elders[len(elders) * 3 // 4] * widening) if elders else 0)
    limits, suspects = [], []
    for index, move in enumerate(moves):
        # Where base was the outlier, head is no worse than usual.
        change = move.change if move.change < move.from_usual else move.from_usual
        if move.exact:
            most, change = limit(move.noise, exact=True), move.change
        elif move.group in together:
            most, change = _TOGETHER, move.change
        elif move.noise is None:
            most = young if young > move.spread else move.spread
        else:
            most = limit(move.noise * widening)
        limits.append(most)
        if change > most:
            suspects.append(index)
    return Nomination(limits, suspects, widening)


def _widening(known: Sequence[tuple[Move, float]]) -> float:
    """How much further than ever the noisy rows of the middling kernel went in this run."""
    groups: dict[str, list[float]] = {}
    quiet = []
    for move, own in known:
        if own > QUIET:
            groups.setdefault(move.group, []).append(move.change / own)
        else:
            quiet.append(move.change)
    # A loss that the quiet rows share, or may share, is not put down to the host.
    if len(groups) < HOST_KERNELS or not quiet or median(quiet) > _TOGETHER:
        return 1.0
    reach = median(sorted(group)[len(group) * 9 // 10] for group in groups.values())
    return min(max(1.0, HOST_MARGIN * reach), MAX_WIDENING)


def _moved_together(known: Sequence[tuple[Move, float]], widening: float) -> set[str]:
    quiet: Counter[str] = Counter()
    moved: Counter[str] = Counter()
    for move, own in known:
        if own <= QUIET:
            quiet[move.group] += 1
            moved[move.group] += move.change > max(_TOGETHER, MARGIN * own * widening)
    return {
        group
        for group, count in moved.items()
        if count >= max(TOGETHER_ROWS, TOGETHER_SHARE * quiet[group])
    }
