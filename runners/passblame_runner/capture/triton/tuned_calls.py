"""What base has shown of all the configs of one call, which head then need not run."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from triton.runtime.autotuner import Autotuner

from passblame_runner.capture.triton import arguments
from passblame_runner.capture.triton.launches import Launches
from passblame_runner.capture.triton.reuse import inputs_of
from passblame_runner.capture.triton.trials import Group, Trials
from passblame_runner.capture.triton.tuning import name_of
from passblame_runner.recording.configs import Check, Tried


class TunedCall:
    def __init__(
        self, launches: Launches, trials: Trials, configs: Sequence[Any], plan: object
    ) -> None:
        """`plan` is whatever else decides how far each config is checked."""
        self._evidence, self._device = launches.reuse.evidence, launches.device
        self._reuse, self._trials, self._configs = launches.reuse, trials, configs
        self._key = self._key_of(plan) if self._evidence.in_use and self._is_plain() else None
        self._first = len(trials.launch.judgements)

    def recall(self) -> bool:
        if not (shown := self._evidence.given(self._key)):
            return False
        launches, checks, groups, builds = shown
        if not all(map(self._evidence.given, launches)):  # base's check of one found something
            return False
        for config, check in zip(self._configs, checks, strict=True):
            self._trials.launch.configs.tried[name_of(config)] = Tried(Check[check])
        self._trials.groups += [Group(**group) for group in groups]
        for key in builds:
            self._trials.launch.builds[key] = functools.partial(self._reuse.build, key)
        return True

    def note(self) -> None:
        launch = self._trials.launch
        tried = [launch.configs.tried[name_of(config)] for config in self._configs]
        if not self._key or launch.configs.found or any(each.reason for each in tried):
            return
        for each in launch.judgements[self._first :]:
            unjudged = not each.raised and (each.reason or not each.whole)
            if each.problems or each.repeat or each.reaches_further or unjudged:
                return
        whole = [t.at for t in tried if t.check is Check.WHOLE and t.at is not None]
        launches = [launch.judgements[at].key for at in whole]
        groups = [vars(group) for group in self._trials.groups]
        checks = [t.check.name for t in tried]
        self._evidence.keep(self._key, (launches, checks, groups, list(launch.builds)))

    def _is_plain(self) -> bool:
        """No digest covers what a hook does."""
        tuning = self._trials.tuning
        own = vars(tuning.tuner)
        hooks = [own.get("pre_hook"), own.get("post_hook"), tuning.bench]
        return not any(config.pre_hook for config in self._configs) and all(
            getattr(hook, "__globals__", {}).get("__name__") == Autotuner.__module__
            for hook in hooks
        )

    def _key_of(self, plan: object) -> str | None:
        trials, tuning, parts = self._trials, self._trials.tuning, list[object]()
        inputs: dict[object, str] = {}

        def describe(run: Callable[[], Any]) -> None:
            launch = trials.asked_by(run)
            if launch is None or (build := launch.portable_key()) is None:
                raise LookupError
            if launch.identity not in inputs:
                memory = self._device.memory()
                call = arguments.make_call(launch.source, launch.grid, launch.values, memory)
                inputs[launch.identity] = inputs_of(call)
            parts.append((build, inputs[launch.identity]))

        try:
            for config in self._configs:
                parts.append((name_of(config), tuning.timed_once(config, describe)))
        except Exception:  # its trial will meet the same, and knows what that means
            return None
        finally:
            trials.tensors.put(trials.start)
        restored = tuning.tuner.restore_value, tuning.tuner.reset_to_zero, tuning.later
        return self._evidence.key(parts, plan, restored, trials.tensors.names, trials.watched)
