"""A follow-up job's tracing step: each side's tests under a tool, and what is kept of them."""

import gzip
import json
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from passblame.environments.workspace import Workspace
from passblame.jobs.sections import plain_file
from passblame.report.traces import TraceReport, write_files
from passblame.results import limits
from passblame_runner import traces
from passblame_runner.artifacts import Artifacts
from passblame_runner.records import RESULTS_FILE, End, Environment, Record, Trace, to_line

MAX_FILES = 64  # one for each process that launched a kernel
MAX_FILE_BYTES = 128 * limits.MIB  # gzipped
SUMMARY_BYTES = limits.MAX_LINE_BYTES // 2


@dataclass
class Tracer:
    tool: str
    scratch: Path
    _records: dict[str, Trace] = field(default_factory=dict)
    _read: dict[str, tuple[traces.Trace, traces.Summary]] = field(default_factory=dict)

    def capture(
        self, side: str, workspace: Workspace, arguments: Sequence[str], deadline: float
    ) -> None:
        """`arguments` end the capture's command line: its options, `--`, and pytest's."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch / side / "out"))
        seconds = max(1, int(0.9 * (deadline - time.monotonic())))
        command = [workspace.python, "-m", "passblame_runner.traces.capture", self.tool]
        command += ["--out", str(folder), "--seconds", str(seconds), *_for_pytest(arguments)]
        done = workspace.shell.run(command, workspace.folder, deadline=deadline)
        if done.code != 0:
            log, _, last = done.tail.rpartition("\n")
            if last.startswith("Error: "):
                self.fail(side, last.removeprefix("Error: "), log.strip())
            else:
                self.fail(side, f"the capture {done.how}", done.tail)
            return
        try:
            trace = self._read_copy(folder)
            summary = traces.summarise(trace)
        except traces.TraceError as error:
            self.fail(side, f"the trace cannot be read: {error}", done.tail)
        else:
            self._read[side] = trace, summary
            self._records[side] = Trace(side, self.tool, _within_a_line(summary))

    def fail(self, side: str, error: str, log: str | None) -> None:
        self._records[side] = Trace(side, self.tool, error=error, log=log or None)

    def close(self, out: Path, opening: Environment) -> None:
        """Append the section, and keep the page and the file for Perfetto as artifacts."""
        if "head" in self._read:
            page, perfetto = self._keep_files(out)
            self._records["head"] = replace(self._records["head"], page=page, perfetto=perfetto)
        records: list[Record] = [opening, *self._records.values()]
        records.append(End(0, 0, traces=len(self._records)))
        with open(out / RESULTS_FILE, "a", encoding="utf-8") as results:
            results.writelines(map(to_line, records))

    def _read_copy(self, folder: Path) -> traces.Trace:
        """Tested code can write to `folder`, so no link in it is followed."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as copies:
            paths = [] if folder.is_symlink() else sorted(folder.glob("*.gz"))
            if len(paths) > MAX_FILES or any(p.lstat().st_size > MAX_FILE_BYTES for p in paths):
                most = MAX_FILE_BYTES // limits.MIB
                raise traces.TraceError(f"the limit is {MAX_FILES} files of {most} MiB each")
            for path in paths:
                with plain_file(path) as file, open(Path(copies, path.name), "wb") as copy:
                    if file:
                        shutil.copyfileobj(file, copy)
            try:
                return traces.read_trace(copies)
            except traces.TraceError as error:
                raise traces.TraceError(str(error).removeprefix(copies).lstrip("/: ")) from None

    def _keep_files(self, out: Path) -> tuple[str | None, str | None]:
        sides = [self._read[name] for name in ("base", "head") if name in self._read]
        if len({(summary.tool, summary.clock) for _, summary in sides}) > 1:
            del sides[0]  # they cannot be compared
        report = TraceReport(*(summary for _, summary in sides))
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            page, perfetto = write_files(Path(folder), report, *(trace for trace, _ in sides))
            packed = gzip.compress(perfetto.read_bytes(), 6, mtime=0)
            put = Artifacts(out).put
            return put(page.read_bytes(), ".html"), put(packed, ".json.gz")


def _for_pytest(arguments: Sequence[str]) -> list[str]:
    """Without the options of the runner's plugin, which a traced run does not load."""
    kept, skip = [], False
    for argument in arguments:
        ours = argument.startswith("--passblame-")
        if not ours and not skip:
            kept.append(argument)
        skip = ours and "=" not in argument
    return kept


def _within_a_line(summary: traces.Summary) -> dict[str, object]:
    """The kernels that take the least time go first."""
    while len(json.dumps(data := summary.to_json())) > SUMMARY_BYTES:
        if len(kernels := summary.kernels) == 1:
            halved = kernels[0].ranges[: len(kernels[0].ranges) // 2]
            kernels = (replace(kernels[0], ranges=halved, markers=()),)
        summary = replace(summary, kernels=kernels[: max(len(kernels) // 2, 1)])
    return data
