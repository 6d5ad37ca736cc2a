"""What was checked, what was not, and how the sides' environments differ."""

from collections import Counter

from passblame.compare.configs import Configs, validated
from passblame.compare.index import NOT_RUN, Index
from passblame.compare.model import Coverage, Difference, Doubt, Gap
from passblame_runner.records import Depth, Environment, Outcome, Verdict


def coverage_of(side: Index) -> Coverage:
    agree = faulty = sampled = not_judged = left_out = through_ptx = reused = 0
    reasons: Counter[str] = Counter()
    unsupported: Counter[str] = Counter()
    why_left_out: Counter[str] = Counter()
    why_no_ptx: Counter[str] = Counter()
    for launch in side.section.launches:
        if launch.unsupported:
            unsupported.update(set(launch.unsupported))
        if launch.problems or launch.verdict is Verdict.FAULTY:
            faulty += 1
        elif launch.verdict is Verdict.AGREES:
            agree += 1
        else:
            not_judged += 1
            reasons[launch.reason or ""] += 1
            continue
        sampled += launch.sampled
        through_ptx += launch.depth is Depth.PTX
        reused += launch.reused
        if launch.ptx_reason:
            why_no_ptx[launch.ptx_reason] += 1
        if launch.configs_left_out:
            left_out += 1
            why_left_out[launch.configs_reason or ""] += 1
    outcomes = Counter(test.outcome for test in side.tests.values())
    tests = {outcome.value: outcomes[outcome] for outcome in Outcome}
    launches = agree, faulty, sampled, not_judged, left_out, ranked(reasons), ranked(unsupported)
    configs = _configs(side.configs), ranked(why_left_out)
    why = Counter(t.message for t in side.tests.values() if t.outcome is Outcome.NOT_JUDGED)
    ptx = through_ptx, ranked(why_no_ptx)
    return Coverage(*launches, tests, *configs, *ptx, reused, ranked(why))


def _configs(configs: Configs) -> dict[str, int]:
    whole = {(each.kernel, name) for each in configs.launches for name in validated(each)}
    return {
        "validated": len(whole),
        "source_only": sum(map(len, configs.source_only.values())),
        "unfit": sum(map(len, configs.settled.values())) - len(whole),
        "not_judged": sum(map(len, configs.not_judged.values())),
    }


def ranked(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def doubt_about(name: str, side: Index) -> Doubt | None:
    """The first reason why this side cannot make a run clean."""
    section = side.section
    if section.end and section.end.error is not None:
        return Doubt(name, Gap.BROKE, section.end.error, section.end.log)
    if not section.complete:
        return Doubt(name, Gap.DAMAGED, section.damage)
    if section.environment and section.environment.tool and not section.launches:
        ran = any(test.outcome not in NOT_RUN for test in section.tests)
        return None if ran or section.measurements else Doubt(name, Gap.NO_TEST)
    if not section.launches:
        # A file that could not be collected is recorded as a failed test with the file's id.
        ran = any(
            test.outcome is Outcome.PASSED or (test.outcome not in NOT_RUN and "::" in id)
            for id, test in side.tests.items()
        )
        why = Counter(test.message for test in side.failed or side.tests.values() if test.message)
        return Doubt(name, Gap.NO_LAUNCH if ran else Gap.NO_TEST, next(iter(ranked(why)), None))
    if not side.problems and all(each.verdict is Verdict.NOT_JUDGED for each in section.launches):
        why = Counter(launch.reason for launch in section.launches if launch.reason)
        return Doubt(name, Gap.NONE_JUDGED, next(iter(ranked(why)), None))
    return None


def differences(base: Environment | None, head: Environment | None) -> tuple[Difference, ...]:
    if base is None or head is None:
        return ()
    if (base.tool is None) != (head.tool is None):
        return ()  # another tool's results say too little of their environment
    before, after = _facts(base), _facts(head)
    return tuple(
        Difference(name, before.get(name), after.get(name))
        for name in after | before
        if before.get(name) != after.get(name)
    )


def _facts(environment: Environment) -> dict[str, str | None]:
    facts = {
        environment.compiler: environment.compiler_version,
        "device": environment.device,
        "architecture": environment.arch,
        "GPU": environment.gpu,
        "driver": environment.driver,
        "Python": environment.python,
        "passblame runner": environment.runner_version,
    }
    for name, version in sorted(environment.packages.items()):
        facts.setdefault(name, version)
    return facts
