"""Carry one side's output into the job's, as exactly one closed section.

Tested code could write anything in its own output folder, so no link there is followed, and
nothing in it can speak for the other side.
"""

import contextlib
import json
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from passblame.results import limits
from passblame_runner.artifacts import EVIDENCE_SUFFIX
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE, End, Environment, to_line


def carry_section(side_out: Path | None, out: Path, opening: Environment, closing: End) -> None:
    """`opening` and `closing` stand in for the records that the runner did not write."""
    counts: Counter[str] = Counter()
    with open(out / RESULTS_FILE, "ab") as target:
        try:
            for kind, line in _records(side_out, opening.side) if side_out else ():
                target.write(line)
                counts[kind] += 1
        except _TooLarge as error:
            closing = replace(closing, error=str(error))
        finally:
            if not counts["environment"]:
                target.write(to_line(opening).encode())
            if not counts["end"]:
                closing = replace(
                    closing,
                    tests=counts["test"],
                    launches=counts["launch"],
                    pairs=counts["pair"],
                    sources=counts["source"],
                    uses=counts["use"],
                )
                target.write(to_line(closing).encode())
    if side_out:
        _carry_artifacts(side_out / ARTIFACTS_FOLDER, out / ARTIFACTS_FOLDER)


class _TooLarge(Exception):
    pass


def _records(folder: Path, side: str) -> Iterator[tuple[str, bytes]]:
    """The whole lines of the file's first section."""
    room, first = limits.MAX_RESULTS_BYTES // 2 - limits.MIB, True
    with plain_file(folder / RESULTS_FILE) as file:
        while file and (line := file.readline(limits.MAX_LINE_BYTES)):
            room -= len(line)
            if room < 0 or len(line) == limits.MAX_LINE_BYTES:
                raise _TooLarge("the results are too large to be read")
            try:
                record = json.loads(line.decode())
                kind = record["type"].strip().lower()
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                return
            if not line.endswith(b"\n") or b"\r" in line or first != (kind == "environment"):
                return
            if first and record.get("side") != side:
                return
            first = False
            yield kind, line
            if kind == "end":
                return


def carry_evidence(source: Path, target: Path) -> None:
    """Into a folder that head can read."""
    _carry_artifacts(source, target, f"*{EVIDENCE_SUFFIX}")


def _carry_artifacts(source: Path, target: Path, names: str = "*") -> None:
    if source.is_symlink() or not source.is_dir():
        return
    room = limits.MAX_ARTIFACTS_BYTES // 2
    for path in sorted(source.glob(names))[: limits.MAX_ARCHIVE_ENTRIES // 2 - 1]:
        with plain_file(path) as file:
            size = os.fstat(file.fileno()).st_size if file else 0
            if file is None or size > min(room, limits.MAX_ARTIFACT_BYTES):
                continue
            room -= size
            target.mkdir(exist_ok=True)
            # Names are hashes of content, so one that is there already needs no second copy.
            with contextlib.suppress(FileExistsError), open(target / path.name, "xb") as copy:
                shutil.copyfileobj(file, copy)


@contextlib.contextmanager
def plain_file(path: Path) -> Iterator[BinaryIO | None]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        yield None
        return
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        yield None
        return
    with open(descriptor, "rb") as file:
        yield file
