"""A small file of each format. `factor` multiplies the cost of its first row."""

import csv
import io
import json

import pytest

from passblame.cli import main
from passblame.results.formats.files import read_run

LIGER_HEADER = (
    "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,"
    "x_value,y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,"
    "liger_version"
)


def liger_rows(rows, gpu="NVIDIA H100", at="2026-01-02 03:04:05"):
    """From (kernel, size, value) or (kernel, size, value, unit)."""
    text = io.StringIO()
    for kernel, size, value, unit in ((*row, "ms")[:4] for row in rows):
        metric = "memory" if unit == "MB" else "speed"
        names = [kernel, "liger", "forward", metric, unit, "N", "size", size]
        figures = [value, value * 0.99, value * 1.01]
        csv.writer(text).writerow([*names, *figures, '{"M": 8, "dtype": "bf16"}', gpu, at, "0.7"])
    return f"{LIGER_HEADER}\n{text.getvalue()}"


def liger(factor=1.0):
    return liger_rows(
        [("norm", 1024, 1.25 * factor), ("norm", 2048, 2500.5), ("norm", 64, 8.5, "MB")]
    )


def perf_report(factor=1.0):
    return (
        "M,N,Triton (TFLOPS),Torch (TFLOPS)\n"
        f"1024.000000,64.000000,{200 / factor:f},237.056817\n"
        "2048.000000,64.000000,556.491906,1608.080825\n"
    )


def google_benchmark(factor=1.0, unit="ns"):
    def row(name, time, **more):
        common = {"run_name": name, "run_type": "iteration", "time_unit": unit}
        return {"name": name, "real_time": time, "cpu_time": 1, **common, **more}

    rows = [row("copy/8", time * factor) for time in (100, 101, 500)]
    rows += [row("copy/8", 0.5, run_type="aggregate", aggregate_name="cv")]
    rows += [row("fill", 7, run_type="aggregate", aggregate_name="median")]
    rows += [{"name": "copy_BigO", "run_type": "aggregate", "aggregate_name": "BigO"}]
    return json.dumps({"context": {"date": "2026-01-02T03:04:05+01:00"}, "benchmarks": rows})


def pytest_benchmark(factor=1.0):
    rows = [
        {"fullname": f"bench.py::test_sum[{n}]", "stats": {"median": time, "iqr": time / 50}}
        | {"options": {"timer": "perf_counter"}}
        for n, time in ((1, 0.002 * factor), (2, 0.004))
    ]
    return json.dumps({"machine_info": {}, "benchmarks": rows}, indent=1)


def nvbench(factor=1.0):
    summary = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": f"{factor}e-6"}]}
    states = [
        {"name": "Device=0 T=I8", "device": 0, "summaries": [summary], "is_skipped": False},
        {"name": "Device=0 T=F8", "device": 0, "summaries": None, "is_skipped": True}
        | {"skip_reason": "no such type"},
    ]
    devices = [{"id": 0, "name": "NVIDIA H200"}]
    return json.dumps({"devices": devices, "benchmarks": [{"name": "scan", "states": states}]})


def pytorch_record(metric, values, **extra):
    return {
        "benchmark": {"name": "ops", "extra_info": {"device": "cuda", **extra}},
        "model": {"name": "gelu", "backend": "inductor"},
        "metric": {"name": metric, "benchmark_values": values},
    }


def pytorch(factor=1.0):
    first = pytorch_record("latency (ms)", [2 * factor, 2 * factor, 9], git_sha=str(factor))
    return f"{json.dumps(first)}\n{json.dumps([pytorch_record('speedup', [1.5])])}\n"


def junit(**outcomes):
    inner = {
        "passed": "",
        "skipped": '<skipped message="no GPU"/>',
        "failed": '<failure message="def test():&#10;E   ValueError: bad">t.py:7: bad</failure>',
    }
    cases = "\n".join(
        f'<testcase classname="tests.t" name="{name}" time="0.5">{inner[outcome]}</testcase>'
        for name, outcome in outcomes.items()
    )
    return f'<?xml version="1.0"?>\n<testsuites><testsuite>\n{cases}\n</testsuite></testsuites>'


def ttsem(stage="ttgir", **verdicts):
    common = {"launch": 0, "fn": "pool", "stage": stage, "n_diff": 3, "unsupported": []}
    rows = ({"nodeid": f"t.py::{name}", "verdict": v, **common} for name, v in verdicts.items())
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def ttsem_validate(*verdicts):
    passes = [
        {"pass_name": f"Before Pass{i}: pass-{i}{{a=1}}", "verdict": verdict, "n_diff": 1}
        for i, verdict in enumerate(verdicts)
    ]
    return json.dumps({"program": "p.py", "launches": [{"fn_name": "pool", "passes": passes}]})


BENCHMARKS = (liger, perf_report, google_benchmark, pytest_benchmark, nvbench, pytorch)


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def read(tmp_path):
    return lambda content: read_run(saved(tmp_path / "file", content), "head").side("head")


@pytest.fixture
def diff(tmp_path, capfd):
    """`passblame diff` of two paths or contents: the exit code, and the report."""

    def run(base, head, *options, view="json"):
        sides = {"base": base, "head": head}
        paths = [saved(tmp_path / n, s) if isinstance(s, str) else s for n, s in sides.items()]
        with pytest.raises(SystemExit) as stop:
            main(["diff", *map(str, [*paths, *options]), "--format", view])
        text = capfd.readouterr().out
        return stop.value.code, json.loads(text) if view == "json" else text

    return run
