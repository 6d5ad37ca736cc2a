"""With no GPU: checks every config that Inductor would time, and launches the first."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from passblame_runner.capture.triton.config_reruns import Reruns, Tuned
from passblame_runner.capture.triton.later_calls import Choice
from passblame_runner.capture.triton.launches import Launches
from passblame_runner.capture.triton.sources import Sources
from passblame_runner.capture.triton.trials import Trials
from passblame_runner.capture.triton.tuning import Tuning, Way, name_of
from passblame_runner.compilers.torch_names import Function, Name
from passblame_runner.recording.recorder import OpenLaunch

_KEPT = "passblame_launchers"  # on a tuner, which itself keeps only the winner's


@dataclass
class _Call(Tuning):
    """Inductor has compiled each config already, with its own hints about the arguments."""

    launchers: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return dict(zip(self.jit.arg_names, self.args, strict=False))

    def timed_once(self, config: Any, way: Way) -> bool:
        way(lambda: self.launchers[name_of(config)](*self.args, **self.kwargs))
        return True


@dataclass
class InductorTuner:
    launches: Launches
    sources: Sources
    reruns: Reruns

    def install(self) -> None:
        Name.TUNER_RUN.wrap(self._run)

    def _run(self, original: Function, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if _KEPT not in vars(tuner):
            if not tuner.launchers:
                tuner.precompile()
            launchers = {name_of(each.config): each for each in tuner.launchers}
            vars(tuner)[_KEPT] = launchers, Choice([each.config for each in launchers.values()])
            if len(tuner.launchers) > 1:
                tuner.reset_to_zero_args(*args)  # as after its timing
                tuner.launchers = tuner.launchers[:1]
        launchers, choice = vars(tuner)[_KEPT]
        if len(launchers) == 1:
            return original(tuner, *args, **kwargs)
        call = _Call(tuner, args, {"stream": kwargs["stream"]}, launchers=launchers)
        with self.launches.open(tuner.fn, args, {}) as launch:
            launch.configs.several = True
            if (forced := self.reruns.forced.get(launch.kernel)) in launchers:
                self.reruns.reset.add(launch.kernel)
                return launchers[forced](*args, **call.kwargs)
            self._check(call, choice, launch)
            launch.configs.launched = next(iter(launchers))
            return original(tuner, *args, **kwargs)

    def _check(self, call: _Call, choice: Choice, launch: OpenLaunch) -> None:
        test, aside = self.launches.recorder.test, self.launches.rerun or self.reruns.forced
        if aside or launch.tainted or not choice.is_due(call.shapes, test, real=False):
            return
        trials = Trials(self.launches, self.sources, call, launch)
        try:
            for config in choice.configs:
                trials.whole(config)
        finally:
            trials.tensors.put(trials.start)
        choice.checked.append((call.shapes, test))
        choice.differed |= len(trials.groups) > 1
        self.reruns.calls.append(Tuned(launch, trials.groups, lambda: None, frozenset()))
