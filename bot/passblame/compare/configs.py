"""Holds one side's autotune configs against the other's."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from passblame.compare.model import Basis, Finding, Unvalidated
from passblame.results import Section
from passblame_runner.records import Kind, Launch, Problem, Verdict


@lru_cache(maxsize=1 << 16)
def _settings(name: str) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in name.split(", "))


def among(name: str, names: Collection[str]) -> bool:
    """Through a parameter that was renamed, added to all configs or dropped from all."""
    if name in names:
        return True
    ours = _settings(name)
    for theirs in map(_settings, names):
        if ours.keys() <= theirs.keys() or theirs.keys() <= ours.keys():
            shared = ours.keys() & theirs.keys()
            if all(ours[key] == theirs[key] for key in shared):
                return True
        elif list(ours.values()) == list(theirs.values()):
            return True
    return False


def validated(launch: Launch) -> tuple[str, ...]:
    """The config that was launched has the launch's verdict."""
    return launch.configs[launch.verdict is Verdict.NOT_JUDGED :]


def checked(launch: Launch, kind: Kind) -> tuple[str, ...]:
    """The configs that would have shown a problem of this kind."""
    by_source = launch.configs_source_only if kind is Kind.KERNEL_FAULT else ()
    return *validated(launch), *by_source


class Configs:
    """Those of one side, by kernel."""

    def __init__(self, section: Section) -> None:
        self.section = section

    @cached_property
    def launches(self) -> list[Launch]:
        return [launch for launch in self.section.launches if launch.configs]

    @cached_property
    def offered(self) -> dict[str, set[str]]:
        return _by_kernel((each, each.configs_offered) for each in self.launches)

    @cached_property
    def settled(self) -> dict[str, set[str]]:
        """Somewhere they were validated, or found unable to launch."""
        return _by_kernel((e, (*validated(e), *e.configs_unfit)) for e in self.launches)

    @cached_property
    def source_only(self) -> dict[str, set[str]]:
        found = _by_kernel((each, each.configs_source_only) for each in self.launches)
        return {kernel: names - self.settled[kernel] for kernel, names in found.items()}

    @cached_property
    def not_judged(self) -> dict[str, set[str]]:
        """In any launch. Those of a launch that was not judged are counted as that."""
        judged = (each for each in self.launches if each.verdict is not Verdict.NOT_JUDGED)
        found = _by_kernel((each, each.configs_left_out) for each in judged)
        return {kernel: names - self.judged(kernel) for kernel, names in found.items()}

    def judged(self, kernel: str) -> set[str]:
        return self.settled.get(kernel, set()) | self.source_only.get(kernel, set())

    def shows(self, match: Launch, config: str, kind: Kind) -> bool:
        """Whether this side's launch would have shown it, or this side has no such config."""
        if among(config, (*checked(match, kind), *match.configs_unfit)):
            return True
        return not among(config, self.offered.get(match.kernel, ()))

    def beyond(
        self, problem: Problem, match: Launch | None, old: Sequence[tuple[Launch, Problem]]
    ) -> tuple[str, ...]:
        """The configs with this problem for which this side's `old` ones do not answer."""
        known = {name for _, each in old for name in each.configs}
        # A fault of every config is the kernel's, and one more config merely meets it.
        if all(not p.configs or known.issuperset(checked(e, p.kind)) for e, p in old):
            return ()
        offered = self.offered.get(old[0][0].kernel, ())
        return tuple(
            name
            for name in problem.configs
            if not among(name, known)
            if (self.shows(match, name, problem.kind) if match else not among(name, offered))
        )


def unvalidated(
    base: Configs, head: Configs, findings: Iterable[Finding], old_names: dict[str, str]
) -> Iterator[Unvalidated]:
    """What head adds or changes and has not validated, and what a side must show of a finding."""
    environment = head.section.environment
    no_gpu = environment is not None and environment.device == "cpu"
    new = {k: sorted(names - base.offered.get(k, set())) for k, names in head.offered.items()}
    for launch in head.launches:
        if new[launch.kernel] and launch.verdict is not Verdict.NOT_JUDGED:
            left = {*launch.configs_source_only, *launch.configs_left_out}
            # A call that took the winner unseen may have shapes that no other config has met.
            unseen = no_gpu and len(launch.configs_offered) == 1 and not launch.repeat
            left |= {*new[launch.kernel]} - {*launch.configs} if unseen else set()
            if added := tuple(name for name in new[launch.kernel] if name in left):
                yield Unvalidated(launch.test, launch.kernel, added, added=True, extra=unseen)
    for finding in findings:
        if finding.kernel and finding.basis in (Basis.BASE_NOT_JUDGED, Basis.HEAD_NOT_JUDGED):
            kernels = {finding.kernel, old_names.get(finding.kernel, finding.kernel)}
            for kernel in sorted(kernels) if finding.configs else ():
                yield from (Unvalidated(test, kernel, finding.configs) for test in finding.tests)


def _by_kernel(names: Iterable[tuple[Launch, Iterable[str]]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for launch, own in names:
        found.setdefault(launch.kernel, set()).update(own)
    return found
