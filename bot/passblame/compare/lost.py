"""What passed on base, and was not shown to pass on head."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from passblame.compare.configs import among
from passblame.compare.definitions import Definitions, names_in
from passblame.compare.identity import error_of, file_of, finding_id
from passblame.compare.index import Index, Seen
from passblame.compare.model import Basis, Finding, LostTests
from passblame.compare.renames import Renames
from passblame.results import Section
from passblame_runner.node_ids import parents_of
from passblame_runner.records import (
    TORCH_COMPILE,
    Failure,
    Kind,
    Launch,
    Location,
    Outcome,
    Problem,
    Test,
    Verdict,
)

# The ways to be lost that leave head no test to run, or to watch for its return.
GONE = NOT_COLLECTED, UNTESTED_KERNEL = "not-collected", "untested-kernel"
CONFIG_NOT_JUDGED = "config-not-judged"
_PREFIX = re.compile(r"(?:^|(?<=::))(?i:[a-z]*?_*)(?=[Tt]est\w*$)")
_ANSWERS = (Outcome.PASSED, Outcome.FAILED)


class _Loss(NamedTuple):
    test: str
    how: str
    why: str = ""
    kernel: str | None = None
    location: Location | None = None
    configs: tuple[str, ...] = ()


@dataclass
class Losses:
    stored: Section  # base, in its own terms
    base: Index
    head: Index
    renames: Renames
    by_chance: Collection[str]  # head's failures that were, of which some are whole files
    sharded: bool  # then a test that is gone may be in another shard

    def findings(self) -> Iterator[Finding]:
        """One for each reason. Its id covers just these tests."""
        groups: dict[tuple[str, str, str | None], list[_Loss]] = {}
        losses = (*self._tests(), *self._launches(), *self._configs())
        for loss in sorted(losses, key=lambda each: each[:3]):
            reason = error_of(Failure(loss.why, None, 1))
            groups.setdefault((loss.how, reason, loss.kernel), []).append(loss)
        for (how, _, kernel), group in groups.items():
            tests = tuple(dict.fromkeys(each.test for each in group))
            # By base's names, which no later push changes.
            own = sorted({self._original(test) for test in tests})
            configs = tuple(sorted({name for each in group for name in each.configs}))
            what = " ".join((how, kernel or "", *configs))
            yield Finding(
                id=finding_id(Kind.LOST_COVERAGE, "\0".join(own), what),
                basis=Basis.LOST,
                kernel=kernel,
                tests=tests,
                launches=len(group) if how == "launch-not-judged" else 0,
                problem=Problem(Kind.LOST_COVERAGE, group[0].why, fault=how),
                location=group[0].location,
                configs=configs,
            )

    def totals(self) -> LostTests:
        lost: dict[Outcome | None, list[str]] = {}
        for id in self._unanswered:
            after = self._on_head(id)
            if after or self.head.section.complete:
                lost.setdefault(after.outcome if after else None, []).append(id)
        answered = [
            len({test.id for test in side.tests if test.outcome in _ANSWERS and "::" in test.id})
            for side in (self.stored, self.head.section)
        ]
        comparable = self.head.section.complete and not self.sharded
        return LostTests(
            vanished=tuple(lost.get(None, ())),
            skipped=(*lost.get(Outcome.SKIPPED, ()), *lost.get(Outcome.DESELECTED, ())),
            not_judged=tuple(lost.get(Outcome.NOT_JUDGED, ())),
            net=max(0, answered[0] - answered[1]) if comparable else 0,
        )

    def _original(self, id: str) -> str:
        return self.renames.originals.get(id, id)

    def _on_head(self, id: str) -> Test | None:
        return self.head.tests.get(id) or self._parent(id) or self.head.holder(id)

    def _parent(self, id: str) -> Test | None:
        """A subtest has no record where it fails, or where its test did not get to run."""
        values = self.base.tests[id].values
        for each in parents_of(id) if values else ():
            before, after = self.base.tests.get(each), self.head.tests.get(each)
            if before and before.values == values[:-1]:
                return after if after and after.outcome is not Outcome.PASSED else None
        return None

    @cached_property
    def _unanswered(self) -> list[str]:
        """A test that head has made several of has its answer if any of them gives one."""
        answered, left, head = set(), [], self.head
        for id, before in self.base.tests.items():
            if before.outcome in _ANSWERS:
                after = head.tests.get(id) or self._parent(id)
                if (after and after.outcome in _ANSWERS) or head.has_file(id):
                    answered.add(self._original(id))
                else:
                    left.append(id)
        return sorted(id for id in left if self._original(id) not in answered)

    def _tests(self) -> Iterator[_Loss]:
        gone = set()
        for id in self._unanswered:
            # A file has a record of its own if importing it launched a kernel.
            if self.base.tests[id].outcome is not Outcome.PASSED or self.base.has_file(id):
                continue
            after = self._on_head(id)
            if after is None:
                gone.add(id)
            elif after.outcome is not Outcome.FAILED:
                yield _Loss(id, after.outcome.value, after.message)
            elif after.id in self.by_chance:
                yield _Loss(id, NOT_COLLECTED, after.message)
        if self.head.section.complete and not self.sharded:
            idle = self._still_defined(gone)
            yield from (_Loss(id, NOT_COLLECTED) for id in idle)
            yield from self._untested(gone - idle)

    @cached_property
    def _definitions(self) -> tuple[Definitions, Definitions]:
        return Definitions(self.stored), Definitions(self.head.section)

    def _still_defined(self, gone: set[str]) -> set[str]:
        before, after = self._definitions
        if not (gone and before.known):
            return set()
        idle = after.idle_tests - before.idle_tests
        # A word or an underscore before its name is how people switch a test off.
        names = {*idle, *(_PREFIX.sub("", name) for name in idle)}
        return {id for id in gone if not names.isdisjoint(names_in(id))}

    def _untested(self, gone: set[str]) -> Iterator[_Loss]:
        """A test may go, or cease to launch a kernel, if that is gone too or others check it."""
        before, after = self._definitions
        launched = {each.kernel for each in self.head.section.launches}
        left = [e for e in self.base.section.launches if e.kernel not in launched or e.test in gone]
        if not left:
            return
        passing = {id for id, test in self.head.tests.items() if test.outcome is Outcome.PASSED}
        checked = {
            key
            for each in self.head.section.launches
            if each.verdict is not Verdict.NOT_JUDGED and each.test in passing
            # The launches of a file's import are checked by no assertion.
            if not self.head.has_file(each.test)
            for key in (each.kernel, each.body)
        }
        kept: dict[str, bool] = {}
        for each in left:
            passes = (
                after.known and each.test in passing and self.base.test(each.test) is Seen.RIGHT
            )
            if (each.test in gone or passes) and each.kernel not in checked:
                if each.kernel not in kept:
                    kept[each.kernel] = self._outlives(each, before, after, checked)
                if kept[each.kernel]:
                    yield _Loss(each.test, UNTESTED_KERNEL, kernel=each.kernel)

    def _outlives(
        self, launch: Launch, before: Definitions, after: Definitions, checked: Collection[object]
    ) -> bool:
        if launch.generator == TORCH_COMPILE:
            return False  # it exists only while something is compiled to it
        if launch.kernel in self.renames.kernels.values():
            return True
        places = before.of(launch)
        own_name = any(name == launch.kernel.rpartition(".")[2] for _, name in places)
        if launch.stages and launch.body and not own_name and launch.body in checked:
            return False  # all that is known of it is what compiles it, and that is still tested
        if places and after.known:
            return any(after.outlives(place, before, checked) for place in places)
        # With nothing to go by, only what the test itself or another project defined goes with it.
        path = launch.location.path if launch.location else "/"
        own_file = f"/{file_of(self._original(launch.test))}".endswith(f"/{path}")
        return not own_file and not path.startswith("/")

    def _launches(self) -> Iterator[_Loss]:
        """Its test may pass without looking at what the kernel was to write."""
        for launch in self.head.launches:
            if launch.verdict is not Verdict.NOT_JUDGED or launch.problems:
                continue
            sides = (side.tests.get(launch.test) for side in (self.base, self.head))
            if not all(test and test.outcome is Outcome.PASSED for test in sides):
                continue
            if self._was_judged(launch):
                why = launch.reason or ""
                yield _Loss(launch.test, "launch-not-judged", why, launch.kernel, launch.location)

    def _configs(self) -> Iterator[_Loss]:
        """Any of them may win on a GPU."""
        base, head = self.base.configs, self.head.configs
        for launch in head.launches:
            kernel, lost = launch.kernel, head.not_judged.get(launch.kernel, ())
            own = [name for name in launch.configs_left_out if name in lost]
            # Base's launch may not have been judged at all, and then neither were its configs.
            old = own and base.offered.get(kernel, set()) - base.judged(kernel)
            if own := [name for name in own if not among(name, old)]:
                why, how = launch.configs_reason or "", CONFIG_NOT_JUDGED
                yield _Loss(launch.test, how, why, kernel, launch.location, tuple(own))

    def _was_judged(self, launch: Launch) -> bool:
        if match := self.base.match(launch):
            return match.verdict is not Verdict.NOT_JUDGED
        # A kernel that takes the place of others is held to what they were.
        return launch.test in self._judged_whole and not (
            launch.test in self.renames.other_parameters
            and (launch.test, launch.kernel) in self.head.judged
        )

    @cached_property
    def _judged_whole(self) -> set[str]:
        launches = self.base.launches
        unjudged = {each.test for each in launches if each.verdict is Verdict.NOT_JUDGED}
        return {each.test for each in launches} - unjudged
