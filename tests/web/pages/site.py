"""The bot's routes over a store that is filled directly. No loop runs, so nothing in it moves."""

import asyncio
import random
import secrets
import socket
import threading
import time
from dataclasses import replace

from aiohttp import web

from passblame.compare import Conclusion
from passblame.config import job_spec, parse_config
from passblame.report import render
from passblame.service import urls
from passblame.service.runs.stored_report import stored_report
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.settings import load_settings
from passblame.spec import to_json
from passblame.store import inbox, jobs, rows, tables
from passblame.store.model import JobState, RegressionState, Role, RunState, SubjectKind
from passblame.web.app import make_app
from passblame.web.server import open_service
from passblame_runner.records import to_line
from tests.results import samples
from tests.service.bots import get
from tests.web.pages.markup import Page
from tests.web.pages.stories import Story

DAY = 86_400
CONFIG = b"""
trace: iket
matrix: [{name: cpu}, {name: h100}]
schedules:
  - name: nightly
    cron: 17 3 * * *
    matrix:
      labels: [a100, h100, h200, b200]
      compiler: ["3.5.1", "3.8.0", "3.10.0", latest]
"""
CELLS = parse_config(CONFIG).schedule("nightly").cells
FINDING = "wrong-values-450b4d6a"


class Site:
    def __init__(self, folder, **settings):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings |= {"data_dir": folder, "webhook_secret": "secret", "public_url": self.url}
        settings |= {"github_url": f"{self.url}/no-github", "github_token": "unused"}
        self.settings = load_settings(
            {f"PASSBLAME_{k.upper()}": str(v) for k, v in settings.items()}
        )
        self.service = open_service(self.settings)
        self.database = self.service.database
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = web.AppRunner(make_app(self.service, lambda: True), access_log=None)
        self._wait_for(self._runner.setup())
        self._wait_for(web.SockSite(self._runner, listener).start())

    def _wait_for(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._wait_for(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.database.close()
        self.service.replica.lock.close()

    def page(self, url):
        status, content, _ = get(url if "//" in url else f"{self.url}/pages/{url}")
        assert status == 200, (url, status)
        return Page(content)


class Project:
    """A repository with a pull request that has been run, and one that is being run."""

    def __init__(self, site, name, private=False, word="", nights=40, series=3):
        self.site, self.story, self.word = site, Story(word), word
        self._random = random.Random(name)
        with site.database.write() as db:
            facts = {
                "public_at": None if private else time.time(),
                "url": f"http://127.0.0.1:9/{name}",
            }
            self.repository = rows.repositories.change(db, inbox.watch(db, name), **facts)
            self._nightlies(db, nights, series)
            self._pulls(db)
        report = stored_report(site.database, self.run)
        with site.database.write() as db:
            outcome = _outcome(report.verdict, render(report, "status"))
            self.run = rows.runs.change(db, self.run, outcome=outcome)

    @property
    def urls(self):
        """One of each kind of page."""
        about = self.site.settings, self.repository
        schedule = urls.schedule_url(*about, self.schedule.id)
        path, mark, key = schedule.partition("?")
        return {
            "index": f"{self.site.url}/pages/{mark}{key}",
            "repository": urls.repository_url(*about),
            "run": urls.run_url(*about, self.run.id),
            "running": urls.run_url(*about, self.running.id),
            "night": urls.run_url(*about, self.nights[-1].id),
            "held": urls.run_url(*about, self.held.id),
            "schedule": schedule,
            "series-list": f"{path}/series{mark}{key}",
            "series": f"{path.partition('/schedules/')[0]}/series/{self.series[0].id}{mark}{key}",
        }

    def _commit(self):
        return self._random.randbytes(20).hex()

    def _subject(self, db, kind, key, **values):
        return inbox.subject(db, self.repository.id, kind, key, **values)

    def _run(self, db, subject, state, at, **values):
        usual = {"head_commit": self._commit(), "base_commit": self._commit(), "untrusted": False}
        usual |= {"target": "main" + self.word, "config": CONFIG, "asked_at": at, "created_at": at}
        return rows.runs.add(db, subject_id=subject.id, state=state, **usual | values)

    def _job(self, db, run, cell, role, *sections, state=JobState.DONE, **values):
        config, id = parse_config(CONFIG), secrets.token_hex(8)
        commit = {"base": run.base_commit} if role is Role.BASE else {"head": run.head_commit}
        spec = job_spec(config, config.matrix[0], id=id, repository=self.repository.name, **commit)
        values |= {"spec": to_json(spec), "config": CONFIG, "untrusted": False, "state": state}
        job = rows.jobs.add(
            db, id=id, repository_id=self.repository.id, created_at=run.created_at, **values
        )
        jobs.link(db, run, jobs.Step(cell, role, job))
        files = {f"artifacts/{name}": content for name, content in self.story.files.items()}
        for name, content in (
            files | {"results.jsonl": _jsonl(sections)} if sections else {}
        ).items():
            jobs.put_file(db, id, name, jobs.pack(content))
        return job

    def _pulls(self, db):
        now, (base, head) = time.time(), self.story.sides()
        self.run = self._run(db, self._subject(db, SubjectKind.PULL, 41), RunState.DONE, now - 3600)
        self._job(db, self.run, "cpu", Role.BASE, base)
        self.job = self._job(db, self.run, "cpu", Role.HEAD, head, url=self.repository.url)
        before, after, follow_up = self.story.timed_sides()
        self._job(db, self.run, "h100", Role.BASE, before)
        self._job(db, self.run, "h100", Role.HEAD, after)
        self._job(db, self.run, "h100", Role.FOLLOW_UP, *follow_up.sections)

        pull = self._subject(db, SubjectKind.PULL, 42)
        self.held = self._run(db, pull, RunState.SKIPPED, now - 900, reason="a draft" + self.word)
        self.running = self._run(db, pull, RunState.RUNNING, now - 300)
        self._job(db, self.running, "cpu", Role.BASE, base)
        self._job(db, self.running, "cpu", Role.HEAD, replace(base, environment=head.environment))
        self._job(db, self.running, "h100", Role.BASE, state=JobState.RUNNING)
        lost = "the runner was lost" + self.word
        self._job(db, self.running, "h100", Role.HEAD, state=JobState.QUEUED, error=lost)

    def _nightlies(self, db, nights, series):
        """The latest release breaks 5 nights from the end, and series 0 slows at two thirds."""
        times = {"cron": "17 3 * * *", "timezone": "UTC", "next_at": time.time() + DAY}
        times |= {"cells": [cell.name for cell in CELLS]}
        self.schedule = self._subject(db, SubjectKind.SCHEDULE, "nightly", details=times)
        here = {"subject_id": self.schedule.id}
        self.series = [
            rows.series.add(
                db,
                **here,
                cell=CELLS[0].name,
                key=str(n),
                name=f"attention, forward, T={1024 * (n + 1)}{self.word}",
                metric="attention",
                unit="s",
                better="lower",
                gpu="A100 SXM" + self.word,
                method="do_bench",
                level_run=0,
            )
            for n in range(series)
        ]
        self.nights = []
        for night in range(nights):
            left, regressed = nights - night, nights - night == 5
            said = ("regressed", "1 miscompile") if regressed else ("clean", "No new findings")
            at, outcome = time.time() - left * DAY, _outcome(*said)
            run = self._run(db, self.schedule, RunState.DONE, at, outcome=outcome)
            self.nights.append(run)
            when = {"run_id": run.id, "at": at, "commit": run.head_commit}
            cells = [
                here | when | self._cell(cell, left) for cell in CELLS if left % 7 or cell.latest
            ]
            db.execute(tables.cell_runs.insert(), cells)
            levels = [1.2 if night >= nights * 2 // 3 else 1.0] + [1.0] * (series - 1)
            points = [
                when | {"series_id": one.id, "value": 8e-5 * level * self._random.gauss(1, 0.012)}
                for one, level in zip(self.series, levels, strict=True)
            ]
            db.execute(tables.points.insert(), points)
        first = self.nights[-5:][0]
        onset = {"schedule": self.schedule.id, "run": first.id, "sight": "wrong"}
        wrong = [cell.name for cell in CELLS if self._cell(cell, 1)["findings"]]
        self.regression = rows.regressions.add(
            db,
            subject_id=self._subject(db, SubjectKind.REGRESSION, FINDING).id,
            state=RegressionState.OPEN,
            turn={},
            run_id=run.id,
            title=f"Wrong values in pool_kernel: compiler pass {samples.PASS}{self.word}",
            evidence="",
            cells={f"{self.schedule.id}/{name}": onset | {"cell": name} for name in wrong},
            number=40,
            url=f"{self.repository.url}/issues/40",
            opened_at=at,
        )

    def _cell(self, cell, nights_left):
        wrong = bool(cell.latest) and nights_left <= 5 and cell.row != "a100"
        broken = cell.row == "b200" and not cell.latest and nights_left in (1, 12, 13)
        verdict = "regressed" if wrong and nights_left == 5 else "clean"
        return {
            "cell": cell.name,
            "row": cell.row,
            "column": cell.column,
            "compiler_version": "3.11.0" + self.word if cell.latest else cell.column.split()[-1],
            "fingerprint": "",
            "job_id": "",
            "verdict": "inconclusive" if broken else verdict,
            "broken": "no runner picked it up" + self.word if broken else None,
            "findings": [FINDING] if wrong else [],
        }


def _outcome(verdict, status):
    return StoredVerdict(Conclusion(verdict), False, "", status, status, "").stored()


def _jsonl(sections):
    parts = ((s.environment, *s.launches, *s.tests, *s.pairs, *s.traces, s.end) for s in sections)
    return "".join(to_line(record) for part in parts for record in part).encode()
