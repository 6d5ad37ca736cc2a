import time

from passblame.engines import Job
from passblame.spec import Cell, JobKind, JobSpec, Recipe, Side

NAME = "kernels/attention"


def job_of(repo, id="job-1", head=None, labels=(), recipe=None, fork=False, **fields):
    side = Side("head", head or repo.head(), recipe or Recipe())
    cell = Cell(labels=labels, device="cpu")
    spec = JobSpec(id, JobKind.VALIDATE, repo.name, cell, (side,), **fields)
    return Job(spec, fork, time.time(), time.time())


def wait_until_over(hub, engine, job, handle, seconds=180):
    def over():
        time.sleep(0.1)
        progress = engine.poll(job, handle)
        return progress.state.over and progress

    return hub.wait_for(over, seconds)
