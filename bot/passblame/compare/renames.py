"""Finds what head has renamed, moved or given new parameters, and puts base in head's terms."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from passblame.compare import failures
from passblame.compare.definitions import Definitions
from passblame.compare.identity import (
    error_of,
    file_of,
    function_of,
    name_of,
    named_in,
    problem_ids,
    subject_of,
)
from passblame.compare.parameters import NOT_RUN, Case, parents
from passblame.results import Section
from passblame_runner.records import Kind, Launch, Outcome, Problem, Site

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Cause = tuple[str, Kind, str | None, Site | str | None, str | None]
_NO_SITE = Site()
_NAME_OR_LINE = re.compile(r"`[^`]*`| \(line \d+\)")


def cause_of(launch: Launch, problem: Problem) -> Cause:
    """Equal for the same fault, once base is in head's terms."""
    site: Site | str | None = problem.site and replace(problem.site, position=None)
    if site is None and problem.kind is Kind.KERNEL_FAULT:
        site = named_in(problem)
    culprit = problem.culprit.name if problem.culprit else None
    return subject_of(launch, problem), problem.kind, problem.fault, site, culprit


@dataclass
class _Traits:
    """Of a kernel or a test function that only one side has."""

    name: str
    path: str | None
    body: str | None
    arguments: tuple[str, ...] = ()
    partners: set[str] = field(default_factory=set)  # a kernel's tests, or a test's kernels
    outcomes: list[Outcome] = field(default_factory=list)
    errors: set[object] = field(default_factory=set)  # that a test fails with

    @property
    def company(self) -> frozenset[str] | None:
        return frozenset(self.partners) or None


# What may show two to be the same, the surest first. A key that holds None says nothing.
_Key = Callable[[V], tuple[object, ...]]
_BY_CODE: Sequence[_Key[_Traits]] = (
    lambda it: (it.name, it.body),
    lambda it: (it.body, it.company),
    lambda it: (it.body, it.path),
    lambda it: (it.body,),
    lambda it: (it.name, it.company),
    lambda it: (it.name,),
    lambda it: (frozenset(it.errors) or None,),
)
_BY_COMPANY: Sequence[_Key[_Traits]] = (
    lambda it: (it.company, it.arguments),
    lambda it: (it.company,),
)


class Renames:
    def __init__(self, base: Section, head: Section) -> None:
        self.kernels: dict[str, str] = {}  # head's names, by base's
        self._functions: dict[str, str] = {}
        self._heirs: dict[str, list[str]] = {}  # of base's tests that head has under other ids
        self._sites: dict[Cause, Problem] = {}
        self.originals: dict[str, str] = {}  # base's own ids, by those in head's terms
        self.other_parameters: set[str] = set()  # head's tests that differ from their match so
        self.former_ids: dict[Cause, str] = {}
        old, new = {test.id for test in base.tests}, {test.id for test in head.tests}
        # One that is skipped whole has no record of its tests, which are not therefore renamed.
        gone = {id for id in old - new if file_of(id) not in new or "::" not in id}
        # Another tool's rows hold no code, and too little else to guess by.
        imported = head.environment is not None and head.environment.tool is not None
        for keys in (_BY_CODE, _BY_CODE if imported else (*_BY_CODE, *_BY_COMPANY)):
            self._match_kernels(base, head, keys)
            if gone:
                self._match_functions(base, head, gone, keys)
        self._match_tests(base, head)
        self._match_sites(base, head)

    def follow(self, section: Section) -> Section:
        """Any run of base, with head's names. A test is there once for each of its heirs."""
        if not (self.kernels or self._heirs or self._sites):
            return section
        tests = (
            test if id == test.id else replace(test, id=id)
            for test in section.tests
            for id in self._heirs.get(test.id, [test.id])
        )
        launches = (
            self._launch(launch, id)
            for launch in section.launches
            for id in self._heirs.get(launch.test, [launch.test])
        )
        return replace(section, tests=tuple(tests), launches=tuple(launches))

    def _launch(self, launch: Launch, test: str) -> Launch:
        kernel = self.kernels.get(launch.kernel, launch.kernel)
        if (test, kernel) == (launch.test, launch.kernel) and not launch.problems:
            return launch
        renamed, problems = replace(launch, test=test, kernel=kernel), []
        for problem in launch.problems:
            heir = self._sites.get(cause_of(renamed, problem))
            # With no site, a fault is known by its message.
            message = heir.message if heir and not heir.site else problem.message
            problems.append(replace(problem, site=heir.site, message=message) if heir else problem)
            self.former_ids[cause_of(renamed, problems[-1])] = problem_ids(launch, problem).id
        return replace(renamed, problems=tuple(problems))

    def _match_kernels(self, base: Section, head: Section, keys: Sequence[_Key[_Traits]]) -> None:
        old = {each.kernel: each for each in base.launches}
        new = {each.kernel: each for each in head.launches}
        gone = old.keys() - new.keys() - self.kernels.keys()
        come = new.keys() - old.keys() - set(self.kernels.values())
        if not (gone and come):
            return
        # If it is still where it was, the newcomer is a copy.
        before, after = Definitions(base), Definitions(head)
        for name in [name for name in gone if not old[name].stages]:
            if (places := before.of(old[name])) and all(map(after.has, places)):
                gone.remove(name)
        sides = _kernels(base, gone, self._functions), _kernels(head, come, {})
        self.kernels |= _paired(*_in_common_company(*sides), keys)

    def _match_functions(
        self, base: Section, head: Section, gone: set[str], keys: Sequence[_Key[_Traits]]
    ) -> None:
        old, new = ({function_of(test.id) for test in side.tests} for side in (base, head))
        left = set(map(function_of, gone)) - new - self._functions.keys()
        come = new - old - set(self._functions.values())
        if left and come:
            sides = _functions(base, left, self.kernels), _functions(head, come, {})
            self._functions |= _paired(*_in_common_company(*sides), keys)

    def _match_tests(self, base: Section, head: Section) -> None:
        old, new = ({(test.id, test.values) for test in side.tests} for side in (base, head))
        changed = {function_of(id) for id, _ in old ^ new}
        if not changed:
            return
        families: dict[str, tuple[dict[str, Case], dict[str, Case]]] = {}
        own_ids = {}
        for id, case in _cases(base, changed).items():
            function = function_of(id)
            own_ids[renamed := self._functions.get(function, function) + id[len(function) :]] = id
            families.setdefault(function_of(renamed), ({}, {}))[0][renamed] = case
        for id, case in _cases(head, changed).items():
            families.setdefault(function_of(id), ({}, {}))[1][id] = case
        heirs: dict[str, list[str]] = {}
        for before, after in families.values():
            for heir, parent in sorted(parents(before, after).items()):
                heirs.setdefault(own_ids[parent], []).append(heir)
                values = before[parent].values, after[heir].values
                if values[0] != values[1] or (heir != parent and not values[0]):
                    self.other_parameters.add(heir)
            # One that is gone may have left its id to another.
            for id in before:
                heirs.setdefault(own_ids[id], [f"{id} (on base)" if id in after else id])
        self._heirs = {id: found for id, found in heirs.items() if found != [id]}
        self.originals = {id: old for old, found in self._heirs.items() for id in found}

    def has_siblings(self, id: str) -> bool:
        """Whether head has made several cases of this one's match."""
        return len(self._heirs.get(self.originals.get(id, id), ())) > 1

    def _match_sites(self, base: Section, head: Section) -> None:
        old, new = _faults(base, self.kernels), _faults(head, {})
        gone = {cause: (cause, old[cause]) for cause in old.keys() - new.keys()}
        come = {cause: (cause, new[cause]) for cause in new.keys() - old.keys()}

        def by(key: Callable[[Site], tuple[object, ...]]) -> _Key[tuple[Cause, Problem]]:
            return lambda it: (*it[0][:3], *key(it[1].site or _NO_SITE))

        keys = [
            by(lambda at: (at.argument or "", at.statement or None, at.repeat, at.function)),
            by(lambda at: (at.argument or "", at.statement or None, at.shape)),
            by(lambda at: (at.argument or "", at.shape or None)),
            by(lambda at: (at.position or 0, at.shape or None)),
            by(lambda at: (at.argument or "", at.statement or None)),
            # The statement was rewritten, and touches the very same elements.
            lambda it: (*it[0][:3], _operand(it[1]), _extent(it[1])),
        ]
        if not all(problem.site for problem in (*old.values(), *new.values())):
            keys.append(lambda it: (*it[0][:3], named_in(it[1])))
        self._sites = {before: new[after] for before, after in _paired(gone, come, keys).items()}


def _paired(old: Mapping[K, V], new: Mapping[K, V], keys: Sequence[_Key[V]]) -> dict[K, K]:
    """One to one. Those that nothing tells apart are paired last, and only if none is left over."""
    found: dict[K, K] = {}
    old, new = dict(old), dict(new)
    for key, only_unique in [*((key, True) for key in keys), *((key, False) for key in keys[:4])]:
        groups: dict[tuple[object, ...], tuple[list[K], list[K]]] = {}
        for side, each in enumerate((old, new)):
            for name, traits in each.items():
                if None not in (shared := key(traits)):
                    groups.setdefault(shared, ([], []))[side].append(name)
        for before, after in groups.values():
            if len(before) == len(after) and (len(before) == 1 or not only_unique):
                before.sort(key=lambda name: (_order(old[name]), str(name)))
                after.sort(key=lambda name: (_order(new[name]), str(name)))
                for was, now in zip(before, after, strict=True):
                    found[was] = now
                    del old[was], new[now]
    return found


def _in_common_company(*sides: dict[str, _Traits]) -> tuple[dict[str, _Traits], dict[str, _Traits]]:
    """A partner that only one side has was added or deleted, and tells nothing."""
    old, new = ({name for each in side.values() for name in each.partners} for side in sides)
    common = old & new
    for traits in (each for side in sides for each in side.values()):
        traits.partners &= common
    return sides[0], sides[1]


def _order(traits: object) -> list[Outcome]:
    return sorted(traits.outcomes) if isinstance(traits, _Traits) else []


def _kernels(side: Section, names: set[str], functions: Mapping[str, str]) -> dict[str, _Traits]:
    found: dict[str, _Traits] = {}
    for launch in (each for each in side.launches if each.kernel in names):
        path, name = (
            launch.location.path if launch.location else None,
            launch.kernel.rpartition(".")[2],
        )
        traits = found.setdefault(launch.kernel, _Traits(name, path, launch.body))
        arguments = tuple(shape.partition(":")[0] for shape in launch.shapes)
        traits.arguments = max(traits.arguments, arguments, key=lambda each: (len(each), each))
        traits.partners.add(functions.get(function := function_of(launch.test), function))
    return found


def _functions(side: Section, ids: set[str], kernels: Mapping[str, str]) -> dict[str, _Traits]:
    found: dict[str, _Traits] = {}
    for test in side.tests:
        if (id := function_of(test.id)) in ids:
            traits = _Traits(name_of(id).rpartition("/")[2], file_of(id), test.body)
            found.setdefault(id, traits).outcomes.append(test.outcome)
            if test.outcome is Outcome.FAILED and test.site:
                found[id].errors.add((test.site.shape, error_of(test), failures.values(test)))
    for launch in side.launches:
        if own := found.get(function_of(launch.test)):
            own.partners.add(kernels.get(launch.kernel, launch.kernel))
    return found


def _cases(side: Section, functions: set[str]) -> dict[str, Case]:
    faulty = {launch.test for launch in side.launches if launch.problems}
    order = {Outcome.FAILED: 0, Outcome.PASSED: 2}
    found: dict[str, Case] = {}
    for test in side.tests:
        if function_of(test.id) in functions:
            case = Case(order.get(test.outcome, NOT_RUN) + (test.id not in faulty), test.values)
            found[test.id] = min(case, found.get(test.id, case))
    return found


def _faults(side: Section, kernels: Mapping[str, str]) -> dict[Cause, Problem]:
    faults = [(e, p) for e in side.launches for p in e.problems if p.kind is Kind.KERNEL_FAULT]
    return {
        cause_of(
            replace(launch, kernel=kernels.get(launch.kernel, launch.kernel)), problem
        ): problem
        for launch, problem in sorted(faults, key=lambda each: _extent(each[1]) or "")
    }


def _operand(problem: Problem) -> object:
    """Generated kernels have no arguments that last, so the user's function stands for them."""
    site = problem.site or _NO_SITE
    return (site.function or None) if problem.generated else site.position


def _extent(problem: Problem) -> str | None:
    """Its message less names and lines, if it counts or places anything."""
    text = _NAME_OR_LINE.sub("", problem.message)
    return text if any(map(str.isdigit, text)) else None
