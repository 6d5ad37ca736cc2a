"""Stands between a suite and its autotuners, whatever their class."""

import functools
import math
import sys
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime.autotuner import Autotuner

from passblame_runner.arguments import ALL_CONFIGS
from passblame_runner.capture.triton.config_reruns import Reruns, Tuned
from passblame_runner.capture.triton.later_calls import Choice, Firsts
from passblame_runner.capture.triton.launches import Launches
from passblame_runner.capture.triton.sources import Sources, shadowed
from passblame_runner.capture.triton.trials import Trials, fits
from passblame_runner.capture.triton.tuning import Tuning, described, name_of
from passblame_runner.capture.triton.untimed import NeedsTimes, NoTime, check_configs
from passblame_runner.recording.configs import Check, Tried
from passblame_runner.recording.recorder import OpenLaunch
from passblame_runner.records import config_id

ONLY_TIMED = "this job only times it"
NO_ROOM = "the GPU has no room for copies of its tensors"
TAINTED = "an earlier launch of its test was not executed whole"


@dataclass
class _Call:
    given: Tuning
    launch: OpenLaunch
    timed: Tuning | None = None  # what the tuner hands to `_bench`
    offered: list[Any] = field(default_factory=list)  # to `_bench`
    pruned: list[Any] | None = None
    trials: Trials | None = None
    busy: bool = False  # with a config that is timed or checked


class Tuner:
    def __init__(
        self, launches: Launches, sources: Sources, configs: int, asked: Collection[str]
    ) -> None:
        self._launches, self._sources = launches, sources
        self._spread, self._asked = max(configs - 1, 0), frozenset(asked)
        self.reruns = Reruns(launches.recorder, launches.device.real)
        self._calls: dict[int, _Call] = {}  # by their tuners' ids
        self._choices: WeakKeyDictionary[Any, dict[object, Choice]] = WeakKeyDictionary()
        self._firsts = Firsts()
        self._lent: dict[Any, dict[Any, Any]] = {}  # untimed winners in Triton's caches, by tuner
        self._lock = threading.RLock()

    def install(self) -> None:
        """On lookup, so that it also stands before a subclass's methods and a library's patches."""
        hooks: dict[str, Callable[..., Any]] = {
            "run": self._run,
            "_bench": self._bench,
            "prune_configs": self._prune,
        }
        if not self._launches.device.real:
            hooks["check_disk_cache"] = lambda tuner, own, key, configs, tune: bool(tune())

        def lookup(tuner: Any, name: str) -> Any:
            found = object.__getattribute__(tuner, name)
            if name not in hooks:
                return found
            return functools.update_wrapper(functools.partial(hooks[name], tuner, found), found)

        Autotuner.__getattribute__ = lookup

    def end_test(self) -> None:
        self.reruns.end_test()
        for tuner, lent in self._lent.items():
            for key in list(lent):
                self._take_back(tuner, key)
        self._lent = {}

    def _take_back(self, tuner: Any, key: Any) -> None:
        """Unless the test has put another config in its place."""
        if key in tuner.cache and tuner.cache[key] is self._lent[tuner].pop(key, None):
            del tuner.cache[key]

    def _run(self, tuner: Any, run: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with self._lock:
            if id(tuner) in self._calls:
                return run(*args, **kwargs)
            with self._launches.open(tuner, args, kwargs) as launch:
                call = self._calls[id(tuner)] = _Call(Tuning(tuner, args, kwargs), launch)
                launch.configs.several = len(tuner.configs) > 1
                try:
                    return self._tune_and_launch(call, run)
                finally:
                    del self._calls[id(tuner)]

    def _tune_and_launch(self, call: _Call, run: Any) -> Any:
        __tracebackhide__ = True
        given, tuner, launch_kernel = call.given, call.given.tuner, call.given.jit.run
        if forced := self._forced(call):
            return self._launch_forced(call, forced)
        if self._launches.device.real and (choice := self._firsts.of(given)):
            self._check_later_on_the_gpu(call, choice)

        def launch(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if not call.busy:
                if call.offered and not self._launches.device.real:
                    raise NeedsTimes  # it had but one config to time
                best = getattr(tuner, "best_config", None)
                call.launch.configs.launched = best and name_of(best)
                if call.trials:
                    self._remember(call, Choice(call.offered), call.trials)
                call.trials = None  # and its copies
            return launch_kernel(*args, **kwargs)

        if tuner in self._lent:
            self._take_back(tuner, given.key)
        try:
            with shadowed(given.jit, "run", launch):
                return run(*given.args, **given.kwargs)
        except NeedsTimes:
            pass
        return self._choose_and_launch(call)

    def _forced(self, call: _Call) -> Any:
        """Only where it could have won."""
        name = self.reruns.forced.get(call.launch.kernel)
        return next(iter(self._allowed(call, [name])), None) if name else None

    def _allowed(self, call: _Call, names: Collection[str]) -> list[Any]:
        tuning, first = call.given.by_its_tuner(later=True), self._firsts.of(call.given)
        allowed = [*tuning.tuner.prune_configs(tuning.kwargs), *(first.configs if first else ())]
        named = {name: each for each in allowed if (name := name_of(each)) in names}
        return [each for each in named.values() if fits(self._launches, tuning, each)]

    def _launch_forced(self, call: _Call, config: Any) -> Any:
        __tracebackhide__ = True
        reruns, given = self.reruns, call.given
        first = (key := (call.launch.kernel, described(given.key))) not in reruns.reset
        reruns.reset.add(key)
        if first and reruns.timed_first:
            for other in self._allowed(call, reruns.timed_first):
                given.by_its_tuner(later=False).timed_once(other, lambda run: run())
        return self._launch(call, given, config, tuned=first)

    def _remember(self, call: _Call, choice: Choice, trials: Trials | None) -> None:
        choice.checked.append(((call.timed or call.given).shapes, self._launches.recorder.test))
        choice.differed |= bool(trials and len(trials.groups) > 1)
        # A GPU's tuner has timed anew only if its cache had no such key.
        self._firsts.note(call.given, choice, anew=self._launches.device.real)

    def _is_due(self, tuning: Tuning, choice: Choice) -> bool:
        test, real = self._launches.recorder.test, self._launches.device.real
        return self._checks(tuning) and choice.is_due(tuning.shapes, test, real)

    def _check_later_on_the_gpu(self, call: _Call, choice: Choice) -> None:
        given, only_timed = call.given, self._launches.saves_arguments
        if only_timed or given.key not in given.tuner.cache or not self._is_due(given, choice):
            return
        try:
            trials = self._trials(call, given.by_its_tuner(later=True), first=False)
            try:
                for config in choice.configs:
                    trials.whole(config)
            finally:
                trials.tensors.put(trials.start)
        except sys.modules["torch"].OutOfMemoryError:
            for config in choice.configs:
                call.launch.configs.tried.setdefault(
                    name_of(config), Tried(Check.NONE, reason=NO_ROOM)
                )
            return
        self._note(trials, lambda: None)
        self._remember(call, choice, trials)

    def _prune(self, tuner: Any, prune: Any, /, *args: Any, **kwargs: Any) -> Any:
        configs = list(prune(*args, **kwargs))
        if call := self._calls.get(id(tuner)):
            call.pruned = configs
        return configs

    def _bench(self, tuner: Any, bench: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call = self._calls.get(id(tuner))
        if call is None or call.busy or "config" not in kwargs:
            return bench(*args, **kwargs)
        config = kwargs.pop("config")
        call.timed = call.timed or Tuning(tuner, args, kwargs, bench)
        call.offered.append(config)
        if not self._launches.device.real:
            return NoTime()
        call.busy = True
        try:
            self._check_on_the_gpu(call, call.timed, config)
            with self._launches.unwatched():
                return bench(*args, config=config, **kwargs)
        finally:
            call.busy = False

    def _check_on_the_gpu(self, call: _Call, tuning: Tuning, config: Any) -> None:
        """It leaves the tensors as it found them, which is as the timing so far has left them."""
        tried, name = call.launch.configs.tried, name_of(config)
        if self._launches.saves_arguments:
            tried[name] = Tried(Check.NONE, reason=ONLY_TIMED)
        elif self._checks(tuning):
            try:
                if call.trials is None:
                    call.trials = self._trials(call, tuning, first=True)
                    self._note(call.trials, lambda: tuning.tuner.cache.pop(call.given.key, None))
                so_far = call.trials.tensors.take(call.trials.start)
                try:
                    call.trials.whole(config)
                finally:
                    call.trials.tensors.put(so_far)
            except sys.modules["torch"].OutOfMemoryError:
                call.trials, tried[name] = None, Tried(Check.NONE, reason=NO_ROOM)

    def _choose_and_launch(self, call: _Call) -> Any:
        __tracebackhide__ = True
        assert call.timed
        tuning, tuner, launch = call.timed, call.timed.tuner, call.launch
        configs = call.offered
        # A tuner that keeps a running best has looked at a time before it had offered them all.
        listed = call.pruned or list(tuner.configs)
        if len(configs) <= 2 and configs == listed[: len(configs)]:
            configs = listed
        names, call.busy = [name_of(config) for config in configs], True
        choices, key = self._choices.setdefault(tuner, {}), (described(tuning.key), *names)
        first = key not in choices
        tuner.nargs = dict(zip(tuner.arg_names, tuning.args, strict=False))
        choice = choices.get(key) or Choice(configs, self._first_that_fits(call, tuning, configs))
        winner = configs[names.index(choice.winner)]
        rest = [
            c for c, name in zip(configs, names, strict=True) if name not in launch.configs.tried
        ]
        if earlier := self._firsts.of(call.given):
            rest += [config for config in earlier.configs if name_of(config) not in names]
        ordered = [winner, *(config for config in rest if config is not winner)]
        if rest and self._is_due(tuning, choice):
            trials = self._check_untimed(
                call, ordered, choice, first, lambda: choices.pop(key, None)
            )
            if not launch.tainted:
                self._remember(call, choice, trials)
        if not tuning.kwargs.get("warmup"):
            choices[key] = choice
        if type(tuner) is Autotuner and type(tuner.cache) is dict:
            # Tests look there. It is taken back at their end, before anything could save it.
            tuner.cache[tuning.key] = self._lent.setdefault(tuner, {})[tuning.key] = winner
            tuner.configs_timings = {config: [math.nan] * 3 for config in configs}
            tuner.bench_time = math.nan
        return self._launch(call, tuning.on_tensors_of(call.given), winner, tuned=first)

    def _first_that_fits(self, call: _Call, tuning: Tuning, configs: list[Any]) -> str:
        """If none does, the first is launched all the same, and the test gets its error."""
        for config in configs:
            call.launch.configs.launched = name = name_of(config)
            if fits(self._launches, tuning, config):
                return name
            call.launch.configs.tried[name] = Tried(Check.UNFIT)
        return name_of(configs[0])

    def _check_untimed(
        self,
        call: _Call,
        configs: list[Any],
        choice: Choice,
        first: bool,
        forget: Callable[[], Any],
    ) -> Trials | None:
        assert call.timed
        tuning, launch = replace(call.timed, later=bool(choice.checked)), call.launch
        asked = [each for each in configs[1:] if self._is_asked(launch.kernel, each)]
        unchecked = not (choice.checked or launch.tainted)
        if launch.tainted:  # its inputs are not the real ones, so only a compile can be judged
            launch.configs.tried |= {name_of(c): Tried(Check.NONE, reason=TAINTED) for c in configs}
            configs = [configs[0], *asked]
        make = functools.partial(self._trials, call, tuning, unchecked)
        spread = self._spread if unchecked else None
        if trials := check_configs(self._launches, make, configs, asked, spread):
            self._note(trials, forget)
            trials.tensors.put(trials.start)
            if first:
                trials.leave_as_timed(configs[0])
        return trials

    def _is_asked(self, kernel: str, config: Any) -> bool:
        return not self._asked.isdisjoint((ALL_CONFIGS, config_id(kernel, name_of(config))))

    def _trials(self, call: _Call, tuning: Tuning, first: bool) -> Trials:
        trials = Trials(self._launches, self._sources, tuning, call.launch)
        if first:  # a later call is not timed, and a tuner's own copies may change
            own = tuning.on_tensors_of(call.given).arguments
            trials.watched = {
                at
                for at, name in enumerate(trials.tensors.names)
                if own.get(base := name.partition("[")[0]) is tuning.arguments[base]
            }
        return trials

    def _note(self, trials: Trials, forget: Callable[[], Any]) -> None:
        watched = frozenset(trials.tensors.names[at] for at in trials.watched)
        self.reruns.calls.append(Tuned(trials.launch, trials.groups, forget, watched))

    def _checks(self, tuning: Tuning) -> bool:
        launches = self._launches
        aside = launches.rerun or launches.trial or self.reruns.forced
        return launches.watching and not aside and not tuning.kwargs.get("warmup")

    def _launch(self, call: _Call, tuning: Tuning, config: Any, tuned: bool) -> Any:
        """The end of Triton's `Autotuner.run`."""
        __tracebackhide__ = True
        tuning.tuner.best_config, tuning.tuner.nargs = config, None
        call.launch.configs.launched = name_of(config)
        if tuned:
            tuning.reset(config)
        tuning.prepare(config)
        return tuning.launch(config)
