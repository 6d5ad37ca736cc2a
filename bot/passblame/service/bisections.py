"""One turn of a bisection: searches again with the probes so far, and starts the one that lacks."""

import dataclasses
import hashlib
import json
import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.bisection.facts import Described, Facts, empty_facts, facts_of
from passblame.bisection.inquiry import Inquiry, Point, Probe, over_commits
from passblame.bisection.probing import probe_job, read_probe
from passblame.bisection.target import Target
from passblame.compare import Basis, Conclusion
from passblame.environments import SetupError
from passblame.environments.releases import releases
from passblame.github.errors import NotFound, TooLarge
from passblame.service import ingest
from passblame.service.publish import comments, posts
from passblame.service.runs import planning
from passblame.service.runs.cells import cells_of
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import JobSpec, from_json, to_json
from passblame.store import inbox, jobs, rows
from passblame.store.model import Role, Run, RunState, Subject, SubjectKind
from passblame.templating.rendering import render_template


class _Waiting(Exception):
    """For a probe's job."""


class _CannotBegin(Exception):
    """The text is one that `bisection/words.j2` has words for."""


def ask(db: sa.Connection, parent: SubjectTurn, run_id: int, finding: str, occasion: str) -> None:
    """Bisects a finding of a stored run, once for each occasion."""
    key, repository = f"{parent.subject.id}/{finding}/{occasion}", parent.repository.id
    if rows.subjects.find(db, repository_id=repository, kind=SubjectKind.BISECTION, key=key):
        return
    details = {"parent": parent.subject.id, "run": run_id, "finding": finding}
    details["number"] = _number_of(parent.subject)  # for its page
    inbox.wake(db, inbox.subject(db, repository, SubjectKind.BISECTION, key, details=details))


def under_way(db: sa.Connection, parent: Subject) -> list[Subject]:
    here = {"repository_id": parent.repository_id, "kind": SubjectKind.BISECTION, "open": True}
    return rows.subjects.all(db, rows.subjects.c.key.startswith(f"{parent.id}/"), **here)


def cancel(db: sa.Connection, parent: Subject) -> bool:
    found = under_way(db, parent)
    for subject in found:
        inbox.wake(db, rows.subjects.change(db, subject, open=False, updated_at=time.time()))
    return bool(found)


def reconcile(turn: SubjectTurn) -> None:
    with turn.read() as db:
        run = turn.latest(db)
    if turn.subject.open:
        try:
            run = run or _begin(turn)
            facts = _Search(turn, run).facts()
        except _Waiting:
            return
        except _CannotBegin as why:
            facts = empty_facts(str(why))
        _end(turn, run, facts)
    elif run and run.state is RunState.RUNNING:
        with turn.write() as db:
            planning.stop(db, turn, run, RunState.CANCELLED)
    if _answer(turn):
        with turn.write() as db:
            for each in turn.runs(db):
                rows.runs.change(db, each, published=True)


def _answer(turn: SubjectTurn) -> bool:
    """False while its comment is in doubt. A regression may have no issue to put one on."""
    with turn.read() as db:
        parent = rows.subjects.find(db, id=turn.subject.details["parent"])
    text = turn.subject.details.get("answer")
    if not text or not parent or (number := _number_of(parent)) is None:
        return True
    try:
        return posts.show(turn, "answer", comments.Comment(turn, number, text))
    except NotFound:  # the issue was deleted, or Issues were switched off
        return True


def _number_of(parent: Subject) -> int | None:
    return int(parent.key) if parent.kind is SubjectKind.PULL else parent.details.get("number")


def _begin(turn: SubjectTurn) -> Run:
    """Fixes what is looked for and where, so that each turn asks the same questions."""
    details = turn.subject.details
    with turn.read() as db:
        origin = rows.runs.find(db, id=details["run"])
        cells = cells_of(db, turn.service.database, origin) if origin else []
    shown = [
        (finding, cell)
        for cell in cells
        if not cell.failed and cell.base
        for finding in cell.compare({}).findings
        if finding.has_cause(details["finding"]) and (finding.is_open or finding.accepted)
    ]
    if origin is None or not shown:
        raise _CannotBegin("results-gone")
    finding, cell = min(shown, key=lambda each: each[0].basis is not Basis.RIGHT_ON_BASE)
    spec = cell.both_sides()
    good, bad = (side.commit or "" for side in spec.sides)
    # Of a fork, only the commit that was approved may run.
    commits = {good: None, bad: None} if origin.untrusted else _commits(turn, good, bad)
    plan: dict[str, object] = {
        "spec": to_json(spec),
        "target": Target.of(finding, cell.head).stored(),
    }
    plan |= {"commits": list(commits.items()), "releases": {}}
    turn.config_file = origin.config
    with turn.write() as db:
        turn.update(db, details=details | plan)
        facts = {"base_commit": good, "untrusted": origin.untrusted}
        run = planning.add_run(db, turn, bad, origin.target, state=RunState.RUNNING, **facts)
    turn.log("bisection started", run=run.id, good=good, bad=bad, commits=len(commits) - 1)
    return run


def _commits(turn: SubjectTurn, good: str, bad: str) -> dict[str, str | None]:
    """With their subjects. The first is the parent of the second, even after a forced push."""
    try:
        line = turn.repo.first_parents(good, bad) if good != bad else []
    except (NotFound, TooLarge):
        raise _CannotBegin("no-history") from None
    if good != bad and not line:
        raise _CannotBegin("no-history")
    start = line[0].parents[0] if line and line[0].parents else good
    return {start: None, **{commit.sha: commit.subject[:200] for commit in line}}


@dataclass
class _Search:
    turn: SubjectTurn
    run: Run

    def __post_init__(self) -> None:
        details = self.turn.subject.details
        self.spec: JobSpec = from_json(details["spec"])
        self.target = Target.load(details["target"])
        self.subjects: dict[str, str | None] = dict(details["commits"])
        self.points = over_commits([*self.subjects], *(side.recipe for side in self.spec.sides))
        with self.turn.read() as db:
            steps = jobs.steps(db, self.run)
        self.jobs = {step.plan["probe"]: step.job for step in steps if step.plan}

    def facts(self) -> Facts:
        if not all(job.state.over for job in self.jobs.values()):
            raise _Waiting
        if len(self.points) < 2:
            raise _CannotBegin("nothing-changed")
        answer = Inquiry(self._probe, self._releases, self.target.compiler).answer(self.points)
        facts = facts_of(answer, self.target, self._describe)
        return facts | {"whole_pull": True} if self.run.untrusted else facts

    def _probe(self, point: Point, repeat: int) -> Probe:
        turn, asked = self.turn, json.dumps([dataclasses.asdict(point), repeat], sort_keys=True)
        key = hashlib.sha256(asked.encode()).hexdigest()[:16]
        if job := self.jobs.get(key):
            results = ingest.results_of(turn.service.database, job)
            return read_probe(self.target, point, repeat, results or job.error or job.state.value)
        spec = probe_job(self.spec, secrets.token_hex(8), self.target, self.points[0], point)
        with turn.write() as db:
            job = planning.add_job(db, self.turn, self.run, spec, self.run.untrusted)
            jobs.link(db, self.run, jobs.Step(spec.cell.name, Role.PROBE, job, {"probe": key}))
        raise _Waiting

    def _releases(self, package: str) -> list[str]:
        details = self.turn.subject.details
        if package not in details["releases"]:
            try:
                found: list[str] | str = releases(package)
            except SetupError as error:
                found = str(error)
            with self.turn.write() as db:
                self.turn.update(db, details=details | {"releases": {package: found}})
        if isinstance(known := self.turn.subject.details["releases"][package], str):
            raise SetupError(known)
        return list(known)

    def _describe(self, commit: str) -> Described:
        try:
            return Described(self.subjects[commit], self.turn.repo.pull_of(commit))
        except NotFound:
            return Described(self.subjects[commit])


def _end(turn: SubjectTurn, run: Run | None, facts: Facts) -> None:
    overrides = turn.overrides(run.config if run else None)
    text, line, plain = (
        render_template(f"bisection/{name}.j2", facts, overrides).strip()
        for name in ("answer.md", "line.md", "answer.txt")
    )
    title = plain.partition("\n")[0]
    verdict = Conclusion.REGRESSED if facts["outcome"] == "found" else Conclusion.INCONCLUSIVE
    details = turn.subject.details
    with turn.write() as db:
        turn.update(db, open=False, updated_at=time.time(), details=details | {"answer": text})
        if run:
            outcome = StoredVerdict(verdict, True, text, title, title, text)
            rows.runs.change(db, run, state=RunState.DONE, outcome=outcome.stored())
        tracked = rows.regressions.find(db, subject_id=details["parent"], run_id=details["run"])
        if tracked:
            rows.regressions.change(db, tracked, culprit=line)
            inbox.wake(db, rows.subjects.get(db, id=tracked.subject_id))
    turn.log("bisection ended", outcome=facts["outcome"])
