"""The report as plain data. The JSON view prints it, and templates are handed it."""

import shlex
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from passblame.compare import Comparison, Finding
from passblame.compare.identity import digests
from passblame.compare.lost import GONE
from passblame.compare.model import Binaries
from passblame.report import benchmarks, costs
from passblame.report.model import Cause, CellResult, Report
from passblame_runner.arguments import VALIDATE
from passblame_runner.records import (
    TORCH,
    TORCH_COMPILE,
    Environment,
    Kind,
    Location,
    Problem,
    config_id,
)

JSON_VERSION = 1

Facts = dict[str, Any]


def report_facts(report: Report, causes: Iterable[Cause], rows: int | None = None) -> Facts:
    """`rows` caps each cell's profile, and each list of a benchmark's rows."""
    findings = [_finding(cause, report.base_commit, rows) for cause in causes]
    coverage = report.coverage
    return {
        "version": JSON_VERSION,
        "verdict": report.verdict.value,
        "pending": report.pending,
        "launches": {
            "judged": coverage.judged,
            "sampled": coverage.sampled,
            "through_ptx": coverage.through_ptx,
            "reused": coverage.reused,
            "ptx_reasons": dict(coverage.ptx_reasons),
            "not_judged": coverage.not_judged,
            "agree": coverage.agree,
            "faulty": coverage.faulty,
            "with_configs_left_out": coverage.configs_left_out,
            "not_judged_reasons": dict(coverage.reasons),
            "unsupported_ops": dict(coverage.unsupported),
        },
        "configs": {
            **dict.fromkeys(("validated", "source_only", "unfit", "not_judged"), 0),
            **coverage.configs,
            "left_out_reasons": dict(coverage.config_reasons),
        },
        "tests": {name.replace("-", "_"): count for name, count in coverage.tests.items()},
        "tests_not_judged_reasons": dict(coverage.test_reasons),
        **_passes(report),
        "rows": benchmarks.totals_facts(
            [each.rows for each in report.comparisons if each.rows], rows
        ),
        "findings": [each for each in findings if each["accepted"] is None],
        "accepted": [each for each in findings if each["accepted"] is not None],
        "cells": [_cell(cell, rows) for cell in report.cells],
        "head_commit": report.head_commit,
        "base_commit": report.base_commit,
        "base_branch": report.base_branch,
        "test_filter": report.test_filter,
        "tests_left_out": report.tests_left_out,
        "cells_left_out": list(report.cells_left_out),
        "since_last_push": _since(report),
        "url": report.url,
        "notes": _notes(report),
    }


def _passes(report: Report) -> Facts:
    """Summed over the cells, whose kernels are compiled for other GPUs or by other compilers."""
    counts: dict[str, int] = {}
    tests: dict[str, str] = {}
    for name, woken in (pair for each in report.comparisons for pair in each.passes.items()):
        counts[name] = counts.get(name, 0) + woken.kernels
        if woken.test is not None:
            tests.setdefault(name, woken.test)
    return {"passes": counts, "passes_woken_by": tests}


def _binaries(found: Binaries | None) -> Facts | None:
    if found is None:
        return None
    partings = [
        {"pass": each.name, "edit": each.edit.value, "binaries": each.count}
        | {"kernel": each.kernel, "test": each.test, "diff": each.diff}
        for each in found.partings
    ]
    changed = sum(each.count for each in found.partings)
    return {"compared": found.compared, "changed": changed, "partings": partings}


def _finding(cause: Cause, base_commit: str | None, rows: int | None) -> Facts:
    finding, problem = cause.finding, cause.finding.problem
    comparison = cause.cell.comparison
    assert comparison is not None
    retried, command = finding.retried, None
    if finding.status.on_head and finding.problem.fault not in GONE:
        tests = (*(retried.needs if retried else ()), cause.tests[0])
        command = _command(comparison.head, tests, finding)
    # It takes both sides to show.
    if finding.call or (finding.change and finding.change.after.blocks):
        test = _operand(cause.tests[0])
        command = costs.triage_command(comparison, finding.kind, base_commit, test)
    return {
        "id": finding.id,
        "kind": finding.kind.value,
        "status": finding.status.value,
        "basis": finding.basis.value,
        "blocking": finding.blocking,
        "accepted": finding.accepted,
        "tests": list(cause.tests),
        "tests_elsewhere": {status.value: list(t) for status, t in finding.elsewhere.items()},
        "cells": list(cause.cells),
        "launches": finding.launches,
        "kernel": finding.kernel_name,
        "qualified_kernel": finding.kernel,
        "configs": list(finding.configs),
        "culprit": _culprit(problem),
        "compiler": _compiler(comparison, _whose(problem)),
        "generated": problem.generated and asdict(problem.generated),
        "message": problem.message,
        "fault": problem.fault,
        "location": _location(finding.location),
        "site": problem.site and asdict(problem.site),
        "other_faults": [],  # each is a finding of its own
        "message_on_base": finding.on_base,
        "fails_test": problem.fails_test,
        "retried": retried and asdict(retried),
        "wrong_values": problem.values and asdict(problem.values),
        "ptx": problem.ptx,
        "ir_diff": problem.ir_diff,
        "ir_before": problem.ir_before,
        "ir_after": problem.ir_after,
        "ir_steps": problem.ir_steps,
        "log": problem.log,
        "reproducer": _reproducer(problem, cause.cell),
        "change": costs.change_facts(finding.change),
        "call": costs.slower_call_facts(finding.call),
        "rows": [benchmarks.shift_facts(shift) for shift in finding.rows[:rows]],
        "command": None if finding.rows or finding.loss else command,
    }


def _location(location: Location | None) -> Facts | None:
    return None if location is None else {"path": location.path, "line": location.line}


def _culprit(problem: Problem) -> Facts | None:
    if (culprit := problem.culprit) is None:
        return None
    return {
        "pass": culprit.name,
        "confidence": culprit.confidence.value,
        "stage": culprit.stage,
        "died_in": culprit.died_in,
        "candidates": list(culprit.candidates),
        "parted": culprit.parted,
    }


def _whose(problem: Problem) -> str | None:
    if problem.culprit:
        return problem.culprit.compiler
    return TORCH if problem.generated and problem.generated.by == TORCH_COMPILE else None


def _compiler(comparison: Comparison, name: str | None = None) -> Facts | None:
    base, head = comparison.base, comparison.head
    if head is None or head.tool:
        return None
    # A compiler built from source keeps its release number, but its package names the commit.
    used = head.compiler_named(name)
    builds = {
        (side.compiler_named(used.name).version, *map(side.packages.get, (used.name, *used.needs)))
        for side in (base, head)
        if side
    }
    return {
        "name": used.name,
        "title": used.title,
        "oracle": used.oracle.value,
        "base": base and base.compiler_named(used.name).version,
        "head": used.version,
        "same": bool(base and used.version) and len(builds) == 1,
    }


def _other_compilers(comparison: Comparison) -> list[Facts | None]:
    others = comparison.head.compilers[1:] if comparison.head else ()
    return [_compiler(comparison, each.name) for each in others]


def _reproducer(problem: Problem, cell: CellResult) -> Facts | None:
    if (reproducer := problem.reproducer) is None:
        return None
    bundle = costs.artifact_facts(reproducer.bundle, cell)
    return asdict(reproducer) | {
        **bundle,
        "job_url": cell.url,
        "on_this_machine": cell.folder is not None,
        "command": shlex.join(["passblame", "replay", _operand(bundle["path"])]),
    }


def _command(head: Environment | None, tests: tuple[str, ...], finding: Finding) -> str | None:
    if head is None or head.tool:
        return None
    words = ["passblame", "run", *costs.pins(head, "--with")]
    words += ["--device", head.device, "--arch", head.arch, "--", *map(_operand, tests)]
    # With no GPU, the config may be one that is compiled only when it is asked for.
    if finding.configs and finding.kind is not Kind.KERNEL_FAULT and head.device == "cpu":
        words.append(VALIDATE + config_id(finding.kernel or "", finding.configs[0]))
    return shlex.join(words)


def _operand(path: str) -> str:
    """pytest would take `-x` for an option and `@x` for a file of them."""
    return f"./{path}" if path.startswith(("-", "@")) else path


def _cell(cell: CellResult, rows: int | None) -> Facts:
    comparison = cell.comparison
    lost = dict(vars(comparison.lost)) if comparison else {}
    fewer = lost.pop("net", 0)
    return {
        "name": cell.name,
        "state": "finished" if comparison else "pending" if cell.pending else "not-finished",
        "verdict": comparison and comparison.verdict.value,
        "failure": cell.failure,
        "progress": cell.progress,
        "url": cell.url,
        "judged": comparison.coverage.judged if comparison else 0,
        "not_judged": comparison.coverage.not_judged if comparison else 0,
        "rows": comparison.rows.compared if comparison and comparison.rows else 0,
        "has_base": bool(comparison and comparison.has_base),
        "compiler": comparison and _compiler(comparison),
        "other_compilers": _other_compilers(comparison) if comparison else [],
        "base": asdict(comparison.base) if comparison and comparison.base else None,
        "head": asdict(comparison.head) if comparison and comparison.head else None,
        "doubts": [asdict(doubt) for doubt in comparison.doubts] if comparison else [],
        "differences": [asdict(each) for each in comparison.differences] if comparison else [],
        "binaries": _binaries(comparison.binaries if comparison else None),
        "lost_tests": {how: list(tests) for how, tests in lost.items() if tests},
        "fewer_tests": fewer,
        "profile": costs.profile_facts(comparison.profile if comparison else None, rows),
        "trace": costs.trace_facts(cell),
        "follow_up_url": cell.follow_up_url,
    }


def _since(report: Report) -> Facts | None:
    previous = report.previous
    if previous is None or report.pending or not report.comparisons:
        return None
    before = set(previous.findings)
    earlier = {digest: id for id in previous.findings for digest in digests(id)}

    def as_before(finding: Finding) -> str:
        return next((earlier[d] for d in sorted(finding.digests) if d in earlier), finding.id)

    now = {as_before(c.finding) for c in report.causes if c.finding.status.is_open}
    gone = before - now
    # An absence is a fix only if this run could have seen the fault.
    could_see = (
        report.whole
        and not report.coverage.not_judged
        and not any(any(vars(each.lost).values()) for each in report.comparisons)
    )
    fixed = gone - {as_before(cause.finding) for cause in report.causes} if could_see else set()
    if not any((c.profile and c.profile.on_gpu) or c.rows for c in report.comparisons):
        fixed = {id for id in fixed if not id.startswith(Kind.SLOWDOWN)}
    return {
        "commit": previous.commit,
        "new": len(now - before) if previous.whole else 0,
        "unchanged": len(now & before),
        "fixed": len(fixed),
        "not_seen": len(gone - fixed),
    }


def _notes(report: Report) -> list[str]:
    sides = (side for each in report.comparisons for side in (each.head, each.base) if side)
    return list(dict.fromkeys([*report.notes, *(note for side in sides for note in side.notes)]))
