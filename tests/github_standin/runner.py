"""A runner: it executes a workflow's own `run:` steps and emulates its `uses:` steps."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.github_standin import workflow as language
from tests.github_standin.access import Caller
from tests.github_standin.git import files_of

INSTALL_STEP = "Install passblame"


class Runner:
    def __init__(self, hub, labels, preinstalled, env):
        self.hub, self.labels, self.preinstalled = hub, set(labels), preinstalled
        self.name = f"runner-{hub.new_id()}"
        self.folder = hub.folder / self.name
        self.folder.mkdir(parents=True)
        # Its `python3` is this environment's, as a real runner's is the one with the compiler.
        own = {k: v for k, v in os.environ.items() if not k.startswith(("PASSBLAME_", "PYTEST_"))}
        self.env = own | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | env
        self._closed = threading.Event()
        self._thread = hub.in_background(self._serve)

    def close(self):
        self._closed.set()
        self._thread.join()

    def _serve(self):
        while not self._closed.wait(0.05):
            with self.hub.acting():
                runs = (run for run in self.hub.runs if run.status == "queued")
                run = next((run for run in runs if self.labels >= set(run.labels)), None)
                if run:
                    run.executing = True
                    run.pick_up(self.name)
            if run:
                with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                    self._execute(run, Path(folder))

    def _execute(self, run, folder):
        temp, workspace, summary = folder / "temp", folder / "workspace", folder / "summary.md"
        temp.mkdir()
        workspace.mkdir()
        summary.touch()
        permissions = run.job.get("permissions", run.workflow.get("permissions"))
        caller = Caller("workflow", "github-actions[bot]", permissions, [run.repo.name])
        context = {"github": {"token": self.hub.issue_token(caller)}, "runner": {"temp": temp}}
        env = self.env | {
            "RUNNER_TEMP": temp,
            "GITHUB_WORKSPACE": workspace,
            "GITHUB_STEP_SUMMARY": summary,
            "GITHUB_SERVER_URL": self.hub.url,
            "GITHUB_API_URL": self.hub.url,
            "GITHUB_REPOSITORY": run.repo.name,
        }
        for scope in (run.workflow, run.job):
            env |= run.expand(scope.get("env", {}), **context)
        deadline = time.monotonic() + 60 * run.expand(run.job["timeout-minutes"])

        def cancelled():
            return run.cancel_requested or self._closed.is_set() or time.monotonic() > deadline

        failed = False
        for step in run.job["steps"]:
            if not language.should_run(step, failed, cancelled()):
                run.steps.append((step["name"], "skipped"))
                continue
            assert "${{" not in step.get("run", ""), "values reach a script only through `env`"
            step = run.expand(step | {"if": None}, **context)
            if step["name"] == INSTALL_STEP and self.preinstalled:
                (temp / "passblame").symlink_to(sys.prefix)
                passed = True
            elif "uses" in step:
                passed = ACTIONS[step["uses"].partition("@")[0]](run, step["with"], workspace)
            else:
                passed = _shell(run, step["run"], env | step.get("env", {}), workspace, cancelled)
            failed |= not passed
            word = "success" if passed else "cancelled" if cancelled() else "failure"
            run.steps.append((step["name"], word))
        caller.expires_at = 0
        run.step_summary = summary.read_text()
        run.end("cancelled" if cancelled() else "failure" if failed else "success")


def _shell(run, script, env, workspace, cancelled):
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=workspace,
            env={name: str(value) for name, value in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        while process.poll() is None:
            if cancelled():
                os.killpg(process.pid, signal.SIGKILL)
            time.sleep(0.02)
        log.seek(0)
        run.log += log.read().decode(errors="replace")
    return process.returncode == 0


def _upload_artifact(run, options, workspace):
    files = files_of(workspace / options["path"])
    files = {name: data for name, data in files.items() if "/." not in f"/{name}"}  # hidden ones
    if files:
        run.upload(files, options["name"])
    return bool(files) or options.get("if-no-files-found") != "error"


def _checkout(run, options, workspace):
    assert options["persist-credentials"] is False and options["fetch-depth"] == 0
    everything = ["+refs/heads/*:refs/remotes/origin/*", options["ref"]]
    for arguments in (["init"], ["fetch", run.repo.git.path, *everything]):
        subprocess.run(["git", *arguments, "--quiet"], cwd=workspace, check=True)
    subprocess.run(["git", "checkout", "--quiet", options["ref"]], cwd=workspace, check=True)
    return True


ACTIONS = {"actions/upload-artifact": _upload_artifact, "actions/checkout": _checkout}
