"""What the programs that a test starts can see of the GPU."""

import atexit
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from passblame_runner.gpus import MIB, Gpu
from passblame_runner.imports import when_imported
from passblame_runner.standin.not_judged import doubt

_BLIND = "it started another Python process, which sees no GPU"

# Libraries run it to learn whose GPU they have.
_NVIDIA_SMI = """#!/bin/sh
units=1 header=1 fields=
for argument; do
    case $argument in --query-gpu=*) fields=${{argument#*=}} ;; esac
    case $argument in *nounits*) units= ;; esac
    case $argument in *noheader*) header= ;; esac
done
name={name}
[ "$fields" ] || {{ echo "GPU 0: $name (a stand-in)"; exit; }}
[ "$header" ] && echo "$fields"
IFS=, row=
for field in $fields; do
    case $field in
        name | gpu_name) value=$name ;;
        compute_cap) value={capability} ;;
        index) value=0 ;;
        count) value=1 ;;
        memory.total | memory.free) value="{memory}${{units:+ MiB}}" ;;
        memory.used) value="0${{units:+ MiB}}" ;;
        *) value='[N/A]' ;;
    esac
    row="${{row:+$row, }}$value"
done
echo "$row"
"""


def _offer_nvidia_smi(gpu: Gpu) -> None:
    folder = tempfile.mkdtemp(prefix="passblame-standin-")
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a fork
            shutil.rmtree(folder, ignore_errors=True)

    program = Path(folder, "nvidia-smi")
    capability = "{}.{}".format(*gpu.capability)
    name, memory = shlex.quote(gpu.name), gpu.memory // MIB
    program.write_text(_NVIDIA_SMI.format(name=name, capability=capability, memory=memory))
    program.chmod(0o755)
    os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", os.defpath)


def _watch_subprocess() -> None:
    popen: Any = subprocess.Popen
    original = popen.__init__

    @functools.wraps(original)
    def init(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        first = args[0] if isinstance(args, (list, tuple)) and args else args
        program = os.path.basename(str(first).partition(" ")[0])
        if program.startswith(("python", "torchrun")):
            doubt(_BLIND, any_error=True)
        original(self, args, *rest, **options)

    popen.__init__ = init


def _watch_multiprocessing(module: str) -> None:
    popen = sys.modules[module].Popen
    original = popen._launch

    def launch(self: Any, process: Any) -> None:
        doubt(_BLIND, any_error=True)
        original(self, process)

    popen._launch = launch


def install(gpu: Gpu) -> None:
    _offer_nvidia_smi(gpu)
    _watch_subprocess()
    for module in ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver"):
        when_imported(module, functools.partial(_watch_multiprocessing, module))
