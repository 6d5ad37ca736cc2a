"""Matches head's launches with base's. The pairing step and the bot's comparison both use it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from passblame_runner import losses
from passblame_runner.records import Launch, Resources

Key = tuple[str, str, int]


def key_of(launch: Launch) -> Key:
    return launch.test, launch.kernel, launch.ordinal


@dataclass(frozen=True)
class MatchedLaunch:
    """One launch on both sides, with equal shapes and a binary on each."""

    base: Launch
    head: Launch
    before: Resources
    after: Resources
    retuned: bool = False  # each side's autotuner passed over the config that the other's chose

    @property
    def identical(self) -> bool:
        same_inputs = self.base.inputs is not None and self.base.inputs == self.head.inputs
        return same_inputs and self.before.binary == self.after.binary

    @property
    def same_kernel(self) -> bool:
        return losses.same_kernel(self.before, self.after)

    @cached_property
    def guide(self) -> losses.Rule | None:
        return losses.guide(self.before, self.after)

    @property
    def lost(self) -> str | None:
        """The field that the guide follows."""
        return self.guide.field if self.guide else None

    @property
    def cause(self) -> tuple[str, str | None, bool]:
        """Launches that are equal in this are taken to have one cause, searched for once."""
        return self.head.kernel, self.lost, self.same_kernel


class Matcher:
    def __init__(self, base: Iterable[Launch], head: Iterable[Launch]) -> None:
        self._base = {(x.test, x.kernel, x.ordinal): x for x in base if x.resources}
        self._head = [launch for launch in head if launch.resources]

    def launches(self) -> Iterator[tuple[Launch, Launch | None]]:
        """Each launch of head that has a binary, with base's if that is comparable."""
        find = self._base.get
        for launch in self._head:
            other = find((launch.test, launch.kernel, launch.ordinal))
            yield launch, other if other and other.shapes == launch.shapes else None

    def match(self, base: Launch, head: Launch) -> MatchedLaunch:
        before, after = base.resources, head.resources
        assert before and after
        retuned = False
        if base.configs and head.configs and base.configs[0] != head.configs[0]:
            chosen = {(head.kernel, base.configs[0]), (head.kernel, head.configs[0])}
            retuned = before.code == after.code and chosen <= self._offered
        return MatchedLaunch(base, head, before, after, retuned)

    @cached_property
    def _offered(self) -> set[tuple[str, str]]:
        """To both sides' autotuners. Only the launch that tunes a kernel lists them."""
        base, head = (
            {(x.kernel, name) for x in side for name in x.configs_offered}
            for side in (self._base.values(), self._head)
        )
        return base & head
