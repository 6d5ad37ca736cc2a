"""From a config to the spec of a job."""

from collections.abc import Sequence

from passblame.config.model import Config, MatrixCell
from passblame.spec import JobKind, JobSpec, Side


def job_spec(
    config: Config,
    cell: MatrixCell,
    *,
    id: str,
    repository: str,
    base: str | None = None,
    head: str | None = None,
    keyword: str | None = None,
    only_tests: Sequence[str] = (),
    kind: JobKind = JobKind.VALIDATE,
) -> JobSpec:
    """A job with a side for each commit given. `keyword` narrows the config's tests, as `-k`."""
    commits = {"base": base, "head": head}
    sides = tuple(Side(name, commit, cell.recipe) for name, commit in commits.items() if commit)
    if not sides:
        raise ValueError("a job needs a base or a head commit")
    return JobSpec(
        id=id,
        kind=kind,
        repository=repository,
        cell=cell.cell,
        sides=sides,
        pytest_args=_narrowed(config.tests, keyword) if keyword else config.tests,
        only_tests=tuple(only_tests),
        budget_seconds=config.timeout_minutes * 60,
        reduce=config.reduce and kind is JobKind.VALIDATE,
    )


def _narrowed(arguments: tuple[str, ...], keyword: str) -> tuple[str, ...]:
    """pytest heeds only its last `-k`, so the config's own is joined to the new one."""
    own = ""
    for argument, following in zip(arguments, (*arguments[1:], ""), strict=False):
        if argument.startswith("-k"):
            own = argument[2:].removeprefix("=") or following
    # In brackets, a filter cannot be taken for an option or for an `@file` of options.
    return (*arguments, "-k", f"({own}) and ({keyword})" if own else f"({keyword})")
