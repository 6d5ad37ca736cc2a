"""Which later calls of a tuner's key have their configs checked too.

Such a call takes the winner unseen, and that could have been any config.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime.autotuner import Autotuner

from passblame_runner.capture.triton.tuning import Tuning, described, name_of

# All arbitrary. On a GPU each config of such a call is validated, and may have to be compiled.
OTHER_SHAPES, OTHER_SHAPES_ON_A_GPU = 16, 4
OTHER_TESTS = 4  # with shapes that were checked, and perhaps other values
OTHER_TESTS_IN_DOUBT = 16  # where results differed, since only a test can say which are wrong


@dataclass
class Choice:
    """Stands for an entry of the tuner's cache."""

    configs: Sequence[Any]  # any of which could have won
    winner: str = ""  # with no GPU
    differed: bool = False
    checked: list[tuple[object, str]] = field(default_factory=list)  # shapes and scalars, and test

    def is_due(self, shapes: object, test: str, real: bool) -> bool:
        known = {each for each, _ in self.checked}
        if shapes not in known:
            return len(known) <= (OTHER_SHAPES_ON_A_GPU if real else OTHER_SHAPES)
        repeats = len(self.checked) - len(known)
        if (shapes, test) in self.checked:
            return not repeats  # the first call may have been a warm-up
        return repeats < (OTHER_TESTS_IN_DOUBT if self.differed else OTHER_TESTS)


class Firsts:
    """Each key's first choice, for Triton's own `run`, which prunes in no later call."""

    def __init__(self) -> None:
        self._by_tuner: WeakKeyDictionary[Any, dict[object, Choice]] = WeakKeyDictionary()

    def of(self, tuning: Tuning) -> Choice | None:
        return self._by_tuner.get(tuning.tuner, {}).get(_key(tuning))

    def note(self, tuning: Tuning, choice: Choice, anew: bool) -> None:
        if type(tuning.tuner).run is Autotuner.run and (anew or not self.of(tuning)):
            self._by_tuner.setdefault(tuning.tuner, {})[_key(tuning)] = choice


def _key(tuning: Tuning) -> object:
    """A test that gives a tuner other configs also empties its cache."""
    return described(tuning.key), *map(name_of, tuning.tuner.configs)
