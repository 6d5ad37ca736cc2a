"""Runs a task's reference and an answer through the runner, each in a folder of its own."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from passblame.environments.workspace import Builder, Host
from passblame.jobs.execute import Execution
from passblame.jobs.sections import plain_file
from passblame.judging import values
from passblame.judging.model import Rules
from passblame.judging.values import Feed, Round
from passblame.results import Section, read_results
from passblame.spec import Cell, JobKind, JobSpec, Recipe, Side
from passblame_runner.answers import tasks
from passblame_runner.answers.order import (
    ANSWER_FILE,
    CHANCE_FILE,
    ORIGINAL_FILE,
    PLAN_FILE,
    TASK_FILE,
    Benchmark,
    Mark,
    Order,
)
from passblame_runner.answers.shrinking import Plan
from passblame_runner.records import RESULTS_FILE

SCRIPT_FILE, VALUES_FILE = "main.py", "values"
SCRIPT = "from passblame_runner.answers.side import main\n\nmain()\n"
MAX_ROUNDS = 40


@dataclass
class Seen:
    reference: Section
    plan: Plan | None = None
    answer: Section = field(default_factory=Section)
    rounds: list[Round] = field(default_factory=list)  # the answer's
    by_chance: set[str] = field(default_factory=set)  # the reference's values that are random

    @property
    def on_cpu(self) -> bool:
        return self.answer.environment is not None and self.answer.environment.device == "cpu"


@dataclass
class Sides:
    rules: Rules
    task: str
    answer: str
    benchmark: Benchmark
    references: Path  # kept for the other answers of a batch

    def run(self, blocks: tuple[int, ...] = (), kept: tuple[int, ...] = ()) -> Seen:
        rules, shrink = self.rules, self.rules.device == "cpu"
        order = Order(self.benchmark, rules.precision, VALUES_FILE, rules.memory, shrink=shrink)
        with tempfile.TemporaryDirectory(prefix="passblame-", ignore_cleanup_errors=True) as name:
            if shrink:
                own = replace(order, reference=True, blocks=blocks, kept=kept)
                return self._in_turn(Path(name).resolve(), order, self._reference(own))
            return self._at_once(Path(name).resolve(), order)

    def _reference(self, order: Order) -> Path:
        key = hashlib.sha256(repr((self.task, order)).encode(errors="replace")).hexdigest()
        folder = self.references / key[:32]
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "done").exists():
                shutil.rmtree(folder, ignore_errors=True)
                self._execute(folder, order, {TASK_FILE: self.task})
                (folder / "done").touch()
        return folder

    def _in_turn(self, folder: Path, order: Order, reference: Path) -> Seen:
        seen, stored = Seen(_section(reference)), reference / "given" / VALUES_FILE
        with contextlib.suppress(FileNotFoundError):
            seen.plan = Plan(**json.loads((reference / "given" / PLAN_FILE).read_bytes()))
        if not has_passed(seen.reference):
            return seen
        seen.by_chance = _by_chance(reference)
        task = (reference / "given" / TASK_FILE).read_text(encoding="utf-8")
        shrunk = bool(seen.plan and seen.plan.shapes != seen.plan.original)
        with self._answering(folder, order, task, shrunk) as (feed, running):
            while len(seen.rounds) < MAX_ROUNDS and (not seen.rounds or seen.rounds[-1].mark):
                with _file(stored) as wanted:
                    seen.rounds.append(values.compare(wanted, feed, self.benchmark))
        seen.answer = running.result()
        return seen

    def _at_once(self, folder: Path, order: Order) -> Seen:
        """At the real sizes, values are too large to store."""
        own, files = replace(order, reference=True), {TASK_FILE: self.task}
        rounds: list[Round] = []
        with (
            self._piped(folder / "reference", own, files) as (wanted, reference),
            self._answering(folder / "answer", order, self.task) as (feed, running),
            contextlib.suppress(EOFError),
        ):
            for _ in (Mark.VALUES, Mark.IDLE):
                rounds.append(values.compare(wanted, feed, self.benchmark))
        sections = reference.result(), running.result()
        return Seen(sections[0], None, sections[1], rounds, _by_chance(folder / "reference"))

    def _answering(
        self, folder: Path, order: Order, task: str, shrunk: bool = False
    ) -> contextlib.AbstractContextManager[tuple[Feed, "Future[Section]"]]:
        files = {TASK_FILE: tasks.without_reference(task, self.benchmark), ANSWER_FILE: self.answer}
        if shrunk:
            files[ORIGINAL_FILE] = tasks.without_reference(self.task, self.benchmark)
        return self._piped(folder, order, files)

    @contextlib.contextmanager
    def _piped(
        self, folder: Path, order: Order, files: dict[str, str]
    ) -> Iterator[tuple[Feed, "Future[Section]"]]:
        pipe = folder / "scratch/head/home" / VALUES_FILE
        pipe.parent.mkdir(parents=True)
        os.mkfifo(pipe)
        descriptor = os.open(pipe, os.O_RDWR)
        with contextlib.suppress(OSError):  # a small pipe is only slower
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
        thread = ThreadPoolExecutor(1)
        try:
            running = thread.submit(self._execute, folder, replace(order, out=str(pipe)), files)
            yield (feed := Feed(descriptor, running.done)), running
            feed.drain()
        finally:
            thread.shutdown(wait=False)
            os.close(descriptor)

    def _execute(self, folder: Path, order: Order, files: dict[str, str]) -> Section:
        rules, host = self.rules, self._host(folder, order, files | {SCRIPT_FILE: SCRIPT})
        spec = JobSpec(
            id="judge",
            kind=JobKind.VALIDATE,
            repository="",
            cell=Cell(arch=rules.arch, device=rules.device),
            sides=(Side("head", None, Recipe(packages=rules.packages)),),
            pytest_args=(SCRIPT_FILE,),
            budget_seconds=rules.seconds,
        )
        Execution(host, folder / "scratch", echo=lambda output: None).run(spec, folder / "out")
        return _section(folder)

    def _host(self, folder: Path, order: Order, files: dict[str, str]) -> Host:
        (given := folder / "given").mkdir(parents=True)
        for name, text in files.items():
            (given / name).write_text(text, encoding="utf-8")
        order.write(given)
        sandbox = None if order.reference else self.rules.sandbox
        hidden = (self.references,)
        return Host(
            given, order.reference, python=self.rules.python, sandbox=sandbox, hidden=hidden
        )

    def speedup(self) -> dict[str, float] | None:
        """Its values have been judged, so the answer may now share the reference's process."""
        rules, files = self.rules, {TASK_FILE: self.task, ANSWER_FILE: self.answer}
        with tempfile.TemporaryDirectory(prefix="passblame-", ignore_cleanup_errors=True) as name:
            folder, deadline = Path(name).resolve(), time.monotonic() + rules.seconds
            order = Order(self.benchmark, rules.precision, VALUES_FILE, rules.memory)
            host, code = self._host(folder, order, files), folder / "scratch/checkout"
            shutil.copytree(folder / "given", code)
            recipe = Recipe(packages=rules.packages)
            place = Builder(host, recipe, code, code.parent, deadline, compared=False).build()
            command = [place.python, "-m", "passblame_runner.answers.speed"]
            place.shell.run(command, code, deadline=deadline)
            with plain_file(code / VALUES_FILE) as file, contextlib.suppress(ValueError):
                match json.loads(file.read(1000) if file else b""):
                    case {"times": float(times), "low": float(low), "high": float(high)}:
                        if 0 <= low <= times <= high < 1e12:
                            return {"times": times, "low": low, "high": high}
        return None


def has_passed(section: Section) -> bool:
    return section.complete and [test.outcome for test in section.tests] == ["passed"]


def _by_chance(reference: Path) -> set[str]:
    path = reference / "given" / CHANCE_FILE
    return set(json.loads(path.read_bytes())) if path.exists() else set()


def _section(folder: Path) -> Section:
    try:
        return read_results(folder / "out" / RESULTS_FILE).side("head")
    except ValueError as error:
        return Section(damage=str(error))


@contextlib.contextmanager
def _file(path: Path) -> Iterator[Feed]:
    with path.open("rb", buffering=0) as file:
        yield Feed(file.fileno())
