"""A run's cells: their jobs, and the comparison of what those left."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.compare import Comparison, compare
from passblame.jobs import ingest
from passblame.jobs.lazy import lazy
from passblame.jobs.repo_config import run_config
from passblame.jobs.retry import Retry, settle
from passblame.jobs.service import Look
from passblame.results import Section
from passblame.store import jobs
from passblame.store.model import Job, JobState, Role, Run


@dataclass
class RunCell:
    look: Look
    run: Run
    name: str
    steps: list[jobs.Step]

    def job(self, role: Role) -> Job:
        return next(step.job for step in self.steps if step.role is role)

    @property
    def retry(self) -> jobs.Step | None:
        return next((step for step in self.steps if step.role is Role.RETRY), None)

    @property
    def failed(self) -> bool:
        return self.job(Role.HEAD).state is JobState.FAILED

    @property
    def over(self) -> bool:
        """With no head there is nothing to compare, so base is not waited for."""
        return self.failed or all(step.job.state.over for step in self.steps)

    @lazy
    def base(self) -> Section:
        return ingest.side_of(self.look, self.job(Role.BASE), "base")

    @lazy
    def head(self) -> Section:
        return ingest.side_of(self.look, self.job(Role.HEAD), "head")

    def compare(self, accepted: Mapping[str, str]) -> Comparison:
        config = run_config(self.run.config)
        reasons = {**config.known_reasons, **accepted}
        if not (step := self.retry) or not step.plan:
            return compare(self.base, self.head, accepted=reasons, blocking=config.block)
        plan = Retry(tuple(step.plan["tests"]), step.plan["on_base"], tuple(step.plan["drift"]))
        again = ingest.results_of(self.look, step.job)
        return settle(self.base, self.head, plan, again, accepted=reasons, blocking=config.block)


def cells_of(db: sa.Connection, look: Look, run: Run) -> list[RunCell]:
    """In the order of the config's matrix."""
    steps = jobs.steps(db, run)
    names = [cell.name for cell in run_config(run.config).matrix] if steps else []
    cells = (RunCell(look, run, n, [step for step in steps if step.cell == n]) for n in names)
    return [cell for cell in cells if cell.steps]
