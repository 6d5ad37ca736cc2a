"""Autotuning with no clock: some configs are validated, and the first that can launch wins."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from triton.runtime.autotuner import Autotuner

from passblame_runner import calls
from passblame_runner.blame.by_execution.judge import Judgement
from passblame_runner.capture.triton.agreement import differing_tensor
from passblame_runner.capture.triton.launches import Launches, Trial
from passblame_runner.recording.recorder import OpenLaunch
from passblame_runner.records import Kind, Problem, Site
from passblame_runner.semantics.model import Call

# A trial copies every argument, so larger launches validate the winner alone.
TRIAL_BYTES = 64 << 20
MAX_RERUNS = 8  # of one test; arbitrary, but a known bad config must leave room for others


@dataclass
class _Tuning:
    launch: OpenLaunch
    others: int  # how many configs may still be validated beside the winner
    configs: list[Any] = field(default_factory=list)
    winner: Any = None
    chosen: list[Any] = field(default_factory=list)
    results: list[tuple[Any, Call]] = field(default_factory=list)


@dataclass(frozen=True)
class _Odd:
    """A config whose results are not the winner's. Scratch buffers differ for good reasons."""

    tuner: Any
    config: Any
    winner: Any
    launch: OpenLaunch
    buffer: str


class Tuner:
    def __init__(self, launches: Launches, configs: int) -> None:
        self.launches, self.budget = launches, configs
        self._tunings: dict[Any, _Tuning] = {}
        self._odd: list[_Odd] = []
        self._decided: object = object()

    def install(self) -> None:
        run, prune, bench = Autotuner.run, Autotuner.prune_configs, Autotuner._bench

        def pruned(tuner: Any, *args: Any) -> Any:
            configs = list(prune(tuner, *args))
            if tuner in self._tunings:
                self._tunings[tuner].configs = configs
            return configs

        Autotuner.run = lambda tuner, /, *args, **kwargs: self._run(run, tuner, args, kwargs)
        Autotuner._bench = lambda tuner, /, *args, config, **kwargs: self._rank(
            tuner, config, lambda: bench(tuner, *args, config=config, **kwargs), (args, kwargs)
        )
        Autotuner.prune_configs = pruned
        # Ranks are not timings, and must never reach Triton's autotune cache.
        Autotuner.check_disk_cache = lambda tuner, key, configs, tune: bool(tune())

    def reset(self) -> None:
        self._odd, self._decided = [], object()

    def try_odd_configs(self, failure: Callable[[], str | None]) -> None:
        """Run the test again with each odd config. `failure` does, and says how it failed."""
        for odd in self._odd[:MAX_RERUNS]:
            with self.launches.recorder.aside():
                message = self._forcing(odd.tuner, odd.config, failure)
                # The control: some tests cannot pass twice in one process.
                if message is None or self._forcing(odd.tuner, odd.winner, failure):
                    continue
            problem = Problem(
                Kind.KERNEL_FAULT,
                f"with the autotune config `{_name(odd.config)}`, `{odd.buffer}` differs from "
                f"what `{_name(odd.winner)}` gives, and the test fails: {message[:200]}",
                fault="autotune-config",
                site=Site(statement=_name(odd.config)),
            )
            odd.launch.judgements.insert(0, Judgement(problems=(problem,)))

    def _forcing(self, tuner: Any, config: Any, failure: Callable[[], str | None]) -> str | None:
        """Forces the config only where pruning allows it."""
        cache, tuner.cache = tuner.cache, {}
        prune = tuner.prune_configs

        def only(kwargs: Any) -> Any:
            allowed = prune(kwargs)
            return [config] if config in allowed else allowed[:1]

        tuner.prune_configs = only
        try:
            return failure()
        finally:
            tuner.cache = cache
            del tuner.prune_configs

    def _run(self, run: Any, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs.get("warmup"):
            return run(tuner, *args, **kwargs)
        with self.launches.open(tuner, args, kwargs) as launch:
            tuning = self._tunings[tuner] = _Tuning(launch, self.budget - 1)
            self.launches.after_launch = lambda call: self._compare(tuner, tuning, call)
            try:
                result = run(tuner, *args, **kwargs)
            finally:
                self.launches.after_launch = None
                del self._tunings[tuner]
            best = _name(tuner.best_config)
            launch.configs.insert(0, best)
            launch.configs_left_out[:] = [c for c in launch.configs_left_out if c != best]
            return result

    def _rank(
        self, tuner: Any, config: Any, bench: Callable[[], Any], given: tuple[Any, Any]
    ) -> list[float]:
        """Takes the place of timing one config. The autotuner picks the lowest."""
        tuning = self._tunings.get(tuner)
        saver = self.launches.saver
        if saver and saver.wants_arguments and self.launches.device.real:
            # This launch will be timed, so it must be the one that users would get.
            if tuning:
                tuning.launch.configs_left_out.append(_name(config))
            with self.launches.unwatched():
                timed: list[float] = bench()
            return timed
        if tuning is None:
            return self._rank_for_subclass(tuner, bench)
        launch = tuning.launch
        if tuning.winner is not None and not any(config is c for c in tuning.chosen):
            launch.configs_left_out.append(_name(config))
            return [math.inf] * 3
        trial = Trial(execute=tuning.winner is not None)
        rank = self._trial(tuner, trial, bench, launch.judgements)
        if math.isinf(rank[0]):
            launch.configs_left_out.append(f"{_name(config)} (cannot launch)")
        elif tuning.winner is None:
            tuning.winner = config
            at = next((i for i, c in enumerate(tuning.configs) if c is config), 0)
            if _size(*given) <= TRIAL_BYTES:
                tuning.chosen = _spread(tuning.configs[at + 1 :], tuning.others)
        elif launch.judgements and not launch.judgements[-1].reason:
            launch.configs.append(_name(config))
            if trial.call:
                tuning.results.append((config, trial.call))
        else:
            launch.configs_left_out.append(f"{_name(config)} (not judged)")
        return rank

    def _rank_for_subclass(self, tuner: Any, bench: Callable[[], Any]) -> list[float]:
        """For a tuner with its own `run`, whose tunings only a new `nargs` tells apart."""
        if self._decided is tuner.nargs:
            return [1.0] * 3
        rank = self._trial(tuner, Trial(execute=False), bench, [])
        if not math.isinf(rank[0]):
            self._decided = tuner.nargs
        return rank

    def _trial(
        self, tuner: Any, trial: Trial, bench: Callable[[], Any], judgements: list[Judgement]
    ) -> list[float]:
        def once(call: Callable[[], None], **_: Any) -> list[float]:
            call()
            return [float(trial.execute)] * 3

        tuner.do_bench = once
        self.launches.trial, before = trial, len(judgements)
        try:
            rank: list[float] = bench()
        finally:
            self.launches.trial = None
        if math.isinf(rank[0]):  # the autotuner passes over it on a GPU too
            del judgements[before:]
        return rank

    def _compare(self, tuner: Any, tuning: _Tuning, call: Call) -> None:
        for config, other in tuning.results:
            buffer = differing_tensor(calls.tensors(call), calls.tensors(other))
            if buffer and not any(o.tuner is tuner and o.config is config for o in self._odd):
                self._odd.append(_Odd(tuner, config, tuning.winner, tuning.launch, buffer))


def _spread(configs: list[Any], count: int) -> list[Any]:
    """Evenly spaced, ending with the last: lists of configs run from small to large or back."""
    count = min(count, len(configs))
    return [configs[(i + 1) * len(configs) // count - 1] for i in range(count)]


def _size(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    return sum(getattr(getattr(a, "base", a), "nbytes", 0) for a in (*args, *kwargs.values()))


def _name(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())
