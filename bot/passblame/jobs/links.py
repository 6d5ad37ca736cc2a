"""Signed links to a job's artifacts. Whoever can read the comment can fetch that file alone."""

import hmac

from passblame.settings import Settings

ROUTE = "/artifacts/{job}/{signature}/{name}"


def signature(settings: Settings, job: str, name: str) -> str:
    # A key of its own, so that no link can ever pass for a webhook's signature.
    key = hmac.digest((settings.webhook_secret or "").encode(), b"passblame links", "sha256")
    return hmac.digest(key, f"{job}/{name}".encode(errors="replace"), "sha256").hex()[:32]


def artifact_path(settings: Settings, job: str, name: str) -> str:
    return ROUTE.format(job=job, signature=signature(settings, job, name), name=name)
