"""The job that tests one point, and what its results say."""

from dataclasses import replace

from passblame.bisection.inquiry import Point, Probe
from passblame.bisection.target import Evidence, Seen, Sight, Target, look_between, look_for
from passblame.compare import Profiling, compare
from passblame.history.rounds import ROUNDS
from passblame.results import Results
from passblame.spec import JobKind, JobSpec, Side, selecting, validating
from passblame_runner.records import Kind, config_id


def probe_job(spec: JobSpec, id: str, target: Target, good: Point, point: Point) -> JobSpec:
    """Only the affected tests. What shows only in a comparison runs beside the good end."""
    # Of a base side, test files that its commit lacks are left out.
    sides: tuple[Side, ...] = (Side("base", point.commit, point.pinned),)
    if target.evidence.relative:
        sides = (Side("base", good.commit, good.pinned), Side("head", point.commit, point.pinned))
    configs = tuple(config_id(target.kernel or "", name) for name in target.configs)
    spec = replace(
        validating(selecting(spec, (*target.needs, *target.tests)), configs),
        id=id,
        kind=JobKind.RETRY,
        sides=sides,
        reduce=False,
    )
    if target.evidence is Evidence.ROWS:
        return replace(spec, rounds=ROUNDS)
    if target.evidence.relative:
        return replace(spec, kind=JobKind.FOLLOW_UP, profile=target.kind is Kind.SLOWDOWN)
    return spec


def read_probe(target: Target, point: Point, turn: int, results: Results | str) -> Probe:
    """`results` is text when the job left none, and says why."""
    if isinstance(results, str):
        return Probe(point, turn, Seen(Sight.UNKNOWN, results))
    base = results.side("base")
    if not target.evidence.relative:
        return Probe(point, turn, look_for(target, base), base.environment)
    head, profiling = results.side("head"), Profiling(profile=target.evidence is Evidence.TIME)
    follow_up = None if target.evidence is Evidence.ROWS else results
    comparison = compare(base, head, profiling=profiling, follow_up=follow_up)
    return Probe(point, turn, look_between(target, comparison, head), head.environment)
