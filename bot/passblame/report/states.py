"""Which state a finding, a cell or the report is in. Templates choose their phrases by these."""

from passblame.compare import Status
from passblame.history import noise
from passblame.report.facts import Facts
from passblame_runner.records import TORCH, TORCH_COMPILE

# The longest command that is worth showing, in characters.
_COMMAND_ROOM = {"comment": 2000, "terminal": 1000}
_WHOLE_STAGES = ("llvm", "ptxas")  # one step to us, but many passes inside
_WIDE = 10  # from here on a share reads badly as a percentage
_NOTABLE_WIDENING = 1.2
_RESOURCES = (
    *("registers", "spilled", "shared", "occupancy", "warps", "instructions", "loop_instructions"),
    *("tensor_core_kind", "tensor_core", "async_copies", "loads", "load_bits", "stores"),
    *("store_bits", "shared_accesses", "shuffles", "barriers"),
)


def of_finding(f: Facts) -> Facts:
    culprit, change, command = f["culprit"] or {}, f["change"], f["command"]
    by_test = bool(f["compiler"]) and f["compiler"]["oracle"] == "test"
    blamed, name = _blame(f, culprit)
    return {
        "test_count": len(f["tests"]),
        "retry": _retry(f),
        "lists_tests": _lists_tests(f),
        "unsettled": f["status"] in (Status.NEW, Status.SUSPECTED),
        "fails": f["blocking"] and f["status"] == Status.NEW,
        "blamed": blamed,
        "blamed_name": name,
        "proof": _proof(f, culprit),
        "origin": _origin(f),
        "by_test": by_test,
        "only_compiled": _only_compiled(f),
        "expected_without_pass": by_test and bool(culprit.get("pass")),
        "dies_later": bool(culprit.get("died_in")) and culprit["died_in"] != culprit["pass"],
        "log_is_traceback": f["kind"] == "test-failure" or f["fault"] == "at-run-time",
        "command_fits": {view: 0 < len(command or "") < n for view, n in _COMMAND_ROOM.items()},
        "change": change and change | _of_change(change["base"], change["head"]),
        "rows": [row | _of_row(row["change"], row["threshold"]) for row in f["rows"]],
    }


def _retry(f: Facts) -> str | None:
    """What there is to say of running it again."""
    if not (retried := f["retried"]):
        return None
    if retried["trouble"]:
        return "trouble"
    if retried["in_order"]:
        return "needs" if retried["needs"] else "in-order"
    if not retried["head"]["failed"] and not retried["base"]["failed"]:
        return "once"
    return "rates" if retried["head"]["passed"] or retried["base"]["failed"] else None


def _lists_tests(f: Facts) -> bool:
    """Whether its title leaves it unsaid where it was seen."""
    if f["kind"] == "lost-coverage":
        return bool(f["fault"] in ("launch-not-judged", "config-not-judged", "untested-kernel"))
    return not f["rows"] and (f["kind"] != "test-failure" or len(f["tests"]) > 1)


def _only_compiled(f: Facts) -> bool:
    """Whether it is a test that passes eagerly."""
    by_torch = f["culprit"] and f["compiler"] and f["compiler"]["name"] == TORCH
    return bool(by_torch) and f["kind"] == "test-failure"


def _by_the_generator(f: Facts) -> bool:
    """Helion runs the user's own loops, and the user gives the indices and the memory."""
    if f["kind"] != "kernel-fault" or not f["generated"]:
        return False
    of_inputs = f["fault"] in ("failed-assertion", "unwritten-read", "undefined-result")
    return bool(f["generated"]["by"] == TORCH_COMPILE and not of_inputs)


def _blame(f: Facts, culprit: Facts) -> tuple[str | None, str | None]:
    if name := culprit.get("pass"):
        return "stage" if name in _WHOLE_STAGES else "pass", name
    if culprit:
        return "stage" if culprit["stage"] else "compiler", culprit["stage"]
    if f["change"] or f["call"]:
        return "change", None
    if f["generated"] and f["kind"] == "kernel-fault":
        return "generator" if _by_the_generator(f) else "generated", f["generated"]["by"]
    return "kernel" if f["kind"] == "kernel-fault" else None, None


def _proof(f: Facts, culprit: Facts) -> str | None:
    if _only_compiled(f):
        return None
    if culprit.get("pass"):
        return "confirmed" if culprit["confidence"] == "confirmed" else "located"
    if f["change"] and culprit.get("stage") == "frontend":
        return "frontend"
    return "unnamed" if culprit and f["kind"] != "test-failure" else None


def _origin(f: Facts) -> str:
    """Its basis, unless the compiler's releases tell more."""
    basis: str = f["basis"]
    if (f["culprit"] or _by_the_generator(f)) and (used := f["compiler"]) and basis != "no-base":
        if used["same"] and f["kind"] != "test-failure":
            return "exposed"
        if (
            basis == "right-on-base"
            and used["base"]
            and used["head"]
            and used["base"] != used["head"]
        ):
            return "release"
    return basis


def _of_change(base: Facts, head: Facts) -> Facts:
    return {
        "same_binary": base["binary"] == head["binary"],
        "in_use": [name for name in _RESOURCES if base[name] or head[name]],
    }


def _of_row(change: float, threshold: float) -> Facts:
    return {
        "change_text": f"{change:+.1%}" if abs(change) < _WIDE else f"×{change + 1:.3g}",  # noqa: RUF001
        "threshold_text": f"{threshold:.0%}" if threshold < _WIDE else None,
    }


def of_cell(cell: Facts) -> Facts:
    result = "pending" if cell["state"] == "pending" else cell["verdict"] or "inconclusive"
    if result == "clean" and cell["not_judged"]:
        result = "partial"
    elif result == "clean" and cell["head"]["tool"] and not cell["judged"]:
        result = "imported"
    return {"result": result}


def of_report(r: Facts) -> Facts:
    """Takes the facts with their counts and groups."""
    rows, cells, launches = r["rows"], r["cells"], r["launches"]
    gaps = {
        "suspected": r["counts"]["suspected"],
        "tests": r["fewer_tests"],
        "launches": launches["not_judged"],
        "unjudged-tests": r["tests"].get("not_judged"),
        "configs": r["configs"]["not_judged"],
        "rows": rows and rows["not_judged"],
        "calls": (untimed := sum(map(_untimed_calls, cells))),
    }
    caveat = next((name for name, count in gaps.items() if count), None)
    counted = "rows" if rows else "tests" if r["imported"] else "launches"
    used = (each for cell in cells for each in (cell["compiler"], *cell["other_compilers"]))
    compilers = {each["name"] for each in used if each}
    return {
        "standing": _standing(r, caveat),
        "lead": _lead(r),
        "caveat": caveat,
        "untimed_calls": untimed,
        "counted": "launches" if launches["judged"] else counted,
        "tests_run": r["tests"].get("passed", 0) + r["tests"].get("failed", 0),
        # With one cell and nothing found, why it gave no results is all that there is to say.
        "only_failure": cells[0]["failure"] if len(cells) == 1 and not r["blocking"] else None,
        # A change of compiler alone is shown already, under the headline or in the matrix.
        "more_than_compiler_differs": any(d["name"] not in compilers for d in r["differences"]),
        "rows": rows and rows | _of_totals(rows),
    }


def _untimed_calls(cell: Facts) -> int:
    calls = cell["profile"] and cell["profile"]["calls"]
    return sum(calls["untimed"].values()) if calls else 0


def _standing(r: Facts, caveat: str | None) -> str:
    if r["verdict"] == "regressed":
        return "regressed"
    if r["pending"]:
        return "pending"
    if r["verdict"] != "clean" or r["advisory"] or caveat == "suspected":
        return "warning"
    return "partial" if caveat else "clean"


def _lead(r: Facts) -> str:
    """What the headline is about."""
    if r["verdict"] == "regressed":
        return "regressed"
    if r["pending"]:
        return "pending"
    if r["verdict"] == "clean":
        return "advisory" if r["advisory"] else "clean"
    if not r["troubled_cells"]:
        if r["lost"] and r["lost"] == r["counts"]["suspected"]:
            return "lost"
        return "suspected" if r["counts"]["suspected"] else "nothing-run"
    return "cells" if len(r["cells"]) > 1 else "doubt" if r["cells"][0]["doubts"] else "no-results"


def _of_totals(rows: Facts) -> Facts:
    return {
        "without_history": rows["compared"] - rows["with_history"],
        "widened": rows["widening"] >= _NOTABLE_WIDENING,
        "defaults": {"timing": f"{noise.DEFAULT:.0%}", "memory": f"{noise.EXACT_FLOOR:.0%}"},
    }
