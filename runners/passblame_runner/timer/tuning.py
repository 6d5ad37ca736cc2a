"""Keeps the autotuner's coin tosses out of the comparison.

Of two configs that are about as fast, each process may choose another. So head takes base's
choice, unless it measures one of its own as clearly faster.
"""

from collections.abc import Callable, Iterable
from typing import Any

from passblame_runner.laps import Winner

LEANING = 0.95  # arbitrary, and above what `do_bench` differs by between runs
TRIES = 3  # of base's choice, whose best counts


class Tuning:
    def __init__(self) -> None:
        self._wanted: dict[str, dict[str, str]] = {}  # configs, by key and kernel
        self._leaning = LEANING
        self._tuned: list[tuple[Any, str, str, set[Any]]] = []

    def install(self) -> None:
        from triton.runtime.autotuner import Autotuner

        bench = Autotuner._bench
        Autotuner._bench = lambda tuner, /, *args, config, **kwargs: self._bench(
            tuner, config, kwargs, lambda: bench(tuner, *args, config=config, **kwargs)
        )
        # A stored choice would pass this by, and one that leans must not be stored.
        Autotuner.check_disk_cache = lambda tuner, key, configs, tune: bool(tune())

    def lean_to(self, winners: Iterable[Winner], wholly: bool) -> None:
        self._leaning = 0.0 if wholly else LEANING
        for each in winners:
            self._wanted.setdefault(each.key, {})[each.kernel] = each.config

    def winners(self) -> tuple[Winner, ...]:
        """Since this was last asked."""
        tuned, self._tuned = self._tuned, []
        found = []
        for tuner, kernel, key, earlier in tuned:
            # A tuning adds one entry to the cache, whose order is that of time.
            added = [config for known, config in tuner.cache.items() if known not in earlier]
            found += [Winner(kernel, key, str(config)) for config in added[:1]]
        return tuple(found)

    def _bench(self, tuner: Any, config: Any, given: dict[str, Any], run: Callable[[], Any]) -> Any:
        arguments = {**(tuner.nargs or {}), **given}
        types = [str(each.dtype) for each in arguments.values() if hasattr(each, "dtype")]
        named = (arguments.get(name) for name in tuner.keys)
        key = repr([[each for each in named if isinstance(each, int | float | str)], types[:1]])
        tuning = tuner, tuner.base_fn.__name__, key, set(tuner.cache)
        if tuning not in self._tuned[-1:]:
            self._tuned.append(tuning)
        wanted = self._wanted.get(key, {})
        # A kernel that base does not know may be one of its own, renamed.
        if str(config) not in ([wanted[tuning[1]]] if tuning[1] in wanted else wanted.values()):
            return run()
        best = min(run() for _ in range(TRIES if self._leaning else 1))
        leant = [_scaled(each, self._leaning) for each in (best if type(best) is list else [best])]
        return leant if type(best) is list else leant[0]


def _scaled(time: float, factor: float) -> float:
    return time if time == float("inf") else time * factor
