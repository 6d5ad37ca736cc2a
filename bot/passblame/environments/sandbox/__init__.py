"""Confine a command: it reaches the system, what it is given, and nothing else."""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path

from passblame.environments.process import Shell
from passblame.environments.sandbox import bubblewrap, landlock
from passblame.environments.sandbox.model import Reach
from passblame.settings import PREFIX, Confinement


class Sandbox(StrEnum):
    """The stronger first."""

    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"

    def shell(self, variables: Mapping[str, str], reach: Reach) -> Shell:
        if self is Sandbox.BUBBLEWRAP:
            return Shell(variables, functools.partial(bubblewrap.command_line, reach))
        return Shell(variables, functools.partial(landlock.command_line, reach), landlock.guarded)


class NoSandbox(Exception):
    """The code must not run on this machine. The message says why, and what to install."""


def choose(setting: Confinement, from_fork: bool = False) -> Sandbox | None:
    """The strongest that works here. None only if the operator asked for none."""
    if setting is Confinement.NONE and not from_fork:
        return None
    if (no_bubblewrap := why_unusable(Sandbox.BUBBLEWRAP)) is None:
        return Sandbox.BUBBLEWRAP
    install = "Install bubblewrap on the bot's machine, and let it make user namespaces"
    # Landlock leaves a stranger too much: see "What Landlock does not confine" in the docs.
    if from_fork or setting is Confinement.BUBBLEWRAP:
        who = "a fork's code runs" if from_fork else f"{PREFIX}SANDBOX lets jobs run"
        raise NoSandbox(f"{who} only inside bubblewrap, and {no_bubblewrap}. {install}")
    if (no_landlock := why_unusable(Sandbox.LANDLOCK)) is None:
        return Sandbox.LANDLOCK
    raise NoSandbox(
        f"nothing would keep a job from the bot's secrets: {no_bubblewrap}, and {no_landlock}. "
        f"{install}, or use Linux 6.2 or newer with Landlock"
    )


@functools.cache
def why_unusable(sandbox: Sandbox) -> str | None:
    """None if it can confine commands on this machine."""
    if sys.platform != "linux":
        return f"{sandbox} needs Linux"
    tool = bubblewrap if sandbox is Sandbox.BUBBLEWRAP else landlock
    if why := tool.missing():
        return str(why)
    try:
        done = subprocess.run(
            tool.command_line(Reach(), ["true"], Path("/")),
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{sandbox} could not be started: {error}"
    if done.returncode == 0:
        return None
    said = " ".join(done.stderr.split())[:300] or f"exit code {done.returncode}"
    return f"{sandbox} cannot make a sandbox ({said})"
