"""What was done to each autotune config of a launch, and which of them show its problems."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from passblame_runner.records import WRONG_CONFIG, Kind, Launch, Problem

if TYPE_CHECKING:
    from passblame_runner.blame.by_execution.judge import Judgement


class Check(Enum):
    WHOLE = auto()
    SOURCE = auto()  # its source ran with the fault checks, and it was not compiled
    UNFIT = auto()  # it cannot launch, and the autotuner passes over it
    NONE = auto()


@dataclass(frozen=True)
class Tried:
    check: Check
    at: int | None = None  # among the launch's judgements; configs of one source share it
    reason: str | None = None  # why it was not judged, beside any that its judgement gives
    or_source: bool = False  # it counts as `SOURCE` if its judgement gives a reason


def source_ran(judgement: "Judgement") -> bool:
    """With no GPU."""
    return judgement.whole or judgement.sampled


@dataclass
class Configs:
    launched: str | None = None  # the one of the launch's last judgement
    several: bool = False  # a tuner's only config is its kernel, and no problem names it
    tried: dict[str, Tried] = field(default_factory=dict)
    # Faults that no single run shows, each with its config.
    found: list[tuple[str, Problem]] = field(default_factory=list)

    def problems(self, judgements: Sequence["Judgement"]) -> Iterator[tuple[str | None, Problem]]:
        seen: list[tuple[str | None, Problem]] = [
            (self.launched, problem) for problem in judgements[-1].problems
        ]
        for name, tried in self.tried.items():
            if tried.at is not None:
                seen += [(name, problem) for problem in judgements[tried.at].problems]
        # A config that the compiler got wrong fails its test through no fault of its own.
        miscompiled = {name for name, problem in seen if problem.kind is Kind.WRONG_VALUES}
        yield from seen
        for name, problem in sorted(self.found, key=lambda each: not each[1].fails_test):
            if problem.fault != WRONG_CONFIG or name not in miscompiled:
                yield name, problem

    def folded(self, problems: Iterable[tuple[str | None, Problem]]) -> tuple[Problem, ...]:
        """Each config counts once for a cause, and those with the same words share a problem."""
        first: dict[tuple[object, ...], Problem] = {}
        names: dict[tuple[object, ...], list[str]] = {}
        counted = set()
        for name, problem in problems:
            culprit = problem.culprit and problem.culprit.name
            cause = (problem.kind, problem.fault, problem.location, problem.site, culprit)
            if (name, cause) not in counted:
                counted.add((name, cause))
                key = (cause, problem.message if problem.kind is Kind.KERNEL_FAULT else None)
                first.setdefault(key, problem)
                names.setdefault(key, []).extend([name] if name and self.several else [])
        return tuple(dataclasses.replace(first[key], configs=tuple(names[key])) for key in first)

    def listed(self, launch: Launch, judgements: Sequence["Judgement"]) -> Launch:
        if self.launched is None:
            return launch
        lists: dict[Check, list[str]] = {check: [] for check in Check}
        reasons, sampled = [], launch.sampled
        for name, tried in self.tried.items():
            judgement = None if tried.at is None else judgements[tried.at]
            reason = tried.reason or (judgement.reason if judgement else None)
            check = (
                Check.SOURCE if tried.or_source and judgement and judgement.reason else tried.check
            )
            partly = check is Check.SOURCE and judgement and source_ran(judgement)
            judged = not (tried.reason if partly else reason)
            if name != self.launched:
                lists[check if judged else Check.NONE].append(name)
                reasons += [reason] if reason else []
                sampled |= bool(judgement and judgement.sampled)
        return dataclasses.replace(
            launch,
            sampled=sampled,
            configs=(self.launched, *lists[Check.WHOLE]),
            configs_source_only=tuple(lists[Check.SOURCE]),
            configs_unfit=tuple(lists[Check.UNFIT]),
            configs_left_out=tuple(lists[Check.NONE]),
            configs_reason=next(iter(reasons), None),
        )
