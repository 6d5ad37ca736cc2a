"""What the programs that a test starts can see of the GPU."""

import contextlib
import functools
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passblame_runner.gpus import MIB, Gpu
from passblame_runner.imports import when_imported
from passblame_runner.standin import made_up
from passblame_runner.standin.errors import ended_without_cuda

BLIND = "it started another process, which failed because it sees no GPU"
_TAIL = 1 << 16  # bytes of a child's output in which its last error is looked for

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


def _offer_nvidia_smi(gpu: Gpu, scratch: str) -> None:
    folder = tempfile.mkdtemp(prefix="programs-", dir=scratch)
    program = Path(folder, "nvidia-smi")
    capability = "{}.{}".format(*gpu.capability)
    name, memory = shlex.quote(gpu.name), gpu.memory // MIB
    program.write_text(_NVIDIA_SMI.format(name=name, capability=capability, memory=memory))
    program.chmod(0o755)
    os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", os.defpath)


class _Output:
    """What a child writes to files, such as those in which pytest captures a test's output."""

    def __init__(self, *streams: Any) -> None:
        self._starts = {}
        for stream in streams:
            with contextlib.suppress(OSError, AttributeError):  # a pipe, or no file at all
                descriptor = stream if isinstance(stream, int) else stream.fileno()
                self._starts[descriptor] = os.fstat(descriptor).st_size

    def read(self) -> Iterator[bytes]:
        for descriptor, start in self._starts.items():
            with contextlib.suppress(OSError):
                end = os.fstat(descriptor).st_size
                start = max(start, end - _TAIL)
                yield os.pread(descriptor, max(end - start, 0), start)


def _judge(child: Any, *piped: Any) -> Any:
    """Mark the exit status of a child that failed for want of the GPU, and return it."""
    output = getattr(child, "_standin_output", None)
    if output and type(child.returncode) is int and child.returncode:
        tails = [part[-_TAIL:] for part in (*output.read(), *piped) if part]
        texts = [part if isinstance(part, str) else part.decode(errors="replace") for part in tails]
        if ended_without_cuda("\n".join(texts)):
            child.returncode = made_up.number(child.returncode, BLIND)
    return child.returncode


def _watch_subprocess() -> None:
    popen: Any = subprocess.Popen
    start, wait, communicate = popen.__init__, popen.wait, popen.communicate

    @functools.wraps(start)
    def init(self: Any, *args: Any, **options: Any) -> None:
        streams = options.get("stdout") or 1, options.get("stderr") or 2
        self._standin_output = _Output(*streams)
        start(self, *args, **options)

    @functools.wraps(wait)
    def waited(self: Any, timeout: float | None = None) -> Any:
        wait(self, timeout)
        return _judge(self)

    @functools.wraps(communicate)
    def communicated(self: Any, *args: Any, **options: Any) -> Any:
        piped = communicate(self, *args, **options)
        _judge(self, *piped)
        return piped

    popen.__init__, popen.wait, popen.communicate = init, waited, communicated


def _watch_multiprocessing(module: str) -> None:
    popen = sys.modules[module].Popen
    start, poll = popen._launch, popen.poll

    def launch(self: Any, process: Any) -> None:
        self._standin_output = _Output(1, 2)
        start(self, process)

    def polled(self: Any, *args: Any) -> Any:
        poll(self, *args)
        return _judge(self)

    popen._launch, popen.poll = launch, polled


def install(gpu: Gpu, scratch: str) -> None:
    _offer_nvidia_smi(gpu, scratch)
    _watch_subprocess()
    for module in ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver"):
        when_imported(module, functools.partial(_watch_multiprocessing, module))
