"""Stands in for the GPU in a timer. The torch profiler and Triton's autotuner are real.

A kernel or an op takes 10 µs for each 8,192 elements that it touches, and a kernel longer with more
than 8 warps. Each time is off by some 0.3%.
"""

import contextlib
import json
import math
import random
import tempfile
import types

import torch
import triton
from triton.runtime import jit

from passblame_runner.timer import gpu

OPS = {"copy_", "mul", "add", "neg", "fill_", "isnan", "ne", "any", "sum", "normal_", "sub"}
NOISE, clock = random.Random(), [0.0]


def run(self, *arguments, grid, warmup, num_warps=4, **options):
    touched = sum(each.numel() for each in arguments if torch.is_tensor(each))
    us = touched / 819.2 * max(1, num_warps / 8) * (1 + options["BLOCK"] / 100_000)
    clock[0] += us * NOISE.gauss(1, 0.01)
    with torch._C._profiler._RecordFunctionFast(f"launch {self.fn.__name__} {us}"):
        pass


class Event:
    def __init__(self, enable_timing):
        self.at = 0

    def record(self):
        self.at = clock[0]

    def elapsed_time(self, end):
        return (end.at - self.at) / 1000


class Driver:
    def get_benchmarker(self):
        return triton.testing.do_bench

    def get_device_interface(self):
        return types.SimpleNamespace(Event=Event, synchronize=lambda: None)

    def get_empty_cache_for_benchmark(self):
        return None

    def clear_cache(self, cache):
        clock[0] += 20_000


class Gpu:
    name = "stand-in"
    held = staticmethod(contextlib.nullcontext)

    @contextlib.contextmanager
    def recording(self):
        events = []
        with torch.profiler.profile(record_shapes=True) as profiler:
            yield events
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            profiler.export_chrome_trace(file.name)
            with open(file.name) as written:
                ops = [e for e in json.load(written)["traceEvents"] if e.get("cat") == "cpu_op"]
        events += [*ops, *on_the_gpu(ops)]

    def flush(self, pause):
        torch.empty(1).fill_(0)

    def wait(self):
        return True

    def release(self):
        pass

    def conditions(self):
        return None


def on_the_gpu(ops):
    now = 0
    for number, op in enumerate(sorted(ops, key=lambda op: op["ts"])):
        if op["name"].startswith("launch "):
            _, name, us = op["name"].split()
        elif op["name"].removeprefix("aten::") in OPS:
            shapes = [dims for dims in op["args"]["Input Dims"] if dims]
            name, us = "void at::native::op<4>()", (1 + sum(map(math.prod, shapes))) / 819.2
        else:
            continue
        us = float(us) * NOISE.gauss(1, 0.003)
        both = {"ph": "X", "name": name, "args": {"correlation": number}}
        yield both | {"cat": "cuda_runtime", "tid": op["tid"], "ts": op["ts"] + 0.01, "dur": 0}
        yield both | {"cat": "kernel", "tid": 7, "ts": now, "dur": us}
        now += us


gpu.Gpu = Gpu
jit.JITFunction.run = types.FunctionType(run.__code__, {**globals(), "__name__": jit.__name__})
jit.JITFunction.run.__kwdefaults__ = run.__kwdefaults__
triton.runtime.driver.set_active(Driver())
