"""Tuning with no clock: every config is checked, and the first that can launch wins."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from passblame_runner.capture.triton.launches import Launches
from passblame_runner.capture.triton.trials import Trials
from passblame_runner.capture.triton.tuned_calls import TunedCall
from passblame_runner.capture.triton.tuning import name_of
from passblame_runner.semantics import DEFAULT_BUDGET

# For all the sources of one call, and the least for each. A larger launch is sampled.
FIRST_BUDGET, LATER_BUDGET, LEAST_BUDGET = (
    2 * DEFAULT_BUDGET,
    DEFAULT_BUDGET / 5,
    DEFAULT_BUDGET / 40,
)


class NeedsTimes(BaseException):
    """Ends a tuner's `run` before it can choose, and so before any cache of its own is written."""


class NoTime:
    """What timing a config gives with no GPU. A tuner may gather these, but not look at one."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise NeedsTimes

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __bool__ = __float__ = __format__ = _refuse
    __getitem__ = __iter__ = __len__ = __round__ = __neg__ = __add__ = __radd__ = _refuse
    __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse


def check_configs(
    launches: Launches,
    trials: Callable[[], Trials],
    configs: Sequence[Any],
    asked: Sequence[Any],
    spread: int | None,
) -> Trials | None:
    """The winner is first. `spread` of the others are compiled, which is None in a later call."""
    winner, *others = configs
    whole = list(asked)
    sources = len({(repr(each.kwargs), each.pre_hook) for each in configs})
    if spread is None and sources == 1 and not whole:
        return None
    total = LATER_BUDGET if spread is None else FIRST_BUDGET
    budget = min(max(total / sources, LEAST_BUDGET), DEFAULT_BUDGET)
    made = trials()
    outcome = TunedCall(launches, made, configs, ([*map(name_of, asked)], spread))
    if outcome.recall():
        return made
    made.source(winner, budget if spread is None else DEFAULT_BUDGET)
    if spread and made.groups:  # else the launch is too large to be executed whole
        whole += [each for each in _spread(others, spread) if each not in whole]
        if all(each.num_warps == 1 for each in (winner, *whole)):  # one warp cannot race
            whole += [each for each in others if each.num_warps > 1][-1:]
    for config in whole:
        made.whole(config)
    made.tensors.put(made.start)
    for config in others:
        if not any(config is each for each in whole):
            made.source(config, budget)
    outcome.note()
    return made


def _spread(configs: list[Any], count: int) -> list[Any]:
    """Evenly spaced, ending with the last: lists of configs run from small to large or back."""
    count = min(count, len(configs))
    return [configs[(i + 1) * len(configs) // count - 1] for i in range(count)]
