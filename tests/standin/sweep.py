"""Calls each operator of torch's own test database with its operands on different devices.

    python -m tests.standin.sweep record gpu.jsonl [PROCESSES]       # beside a GPU
    python -m tests.standin.sweep compare gpu.jsonl                  # under the stand-in

It is how the rules in `standin/refusals.py` are measured, and checked against a new torch.
"""

import itertools
import json
import os
import subprocess
import sys
import types
import unittest
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch.utils._pytree import tree_flatten_with_path, tree_leaves, tree_unflatten

SAMPLES, SHAPES = 60, 6  # of each operator: those looked at, and those with new kinds of operand


def operators():
    # The database imports this package for a base class alone.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if "jiterator" not in op.name]


def calls(op):
    """Each is a name, the call's parts, and the indices of the tensors that go to the device."""
    dtypes = [t for t in (torch.float32, torch.int64, torch.complex64) if t in op.dtypes]
    seen = set()
    for sample in itertools.islice(op.sample_inputs("cpu", dtypes[0]) if dtypes else (), SAMPLES):
        paths, tree = tree_flatten_with_path(((sample.input, *sample.args), sample.kwargs))
        leaves = [leaf for _, leaf in paths]
        names = {
            index: ".".join(str(key).strip("[]'") for key in path[1:]) + ("" if t.dim() else "s")
            for index, (path, t) in enumerate(paths)
            if isinstance(t, torch.Tensor)
        }
        shape = tuple(names.values())
        if "device" in sample.kwargs or shape in seen or any(not leaves[i].numel() for i in names):
            continue
        seen.add(shape)
        every = frozenset(names)
        mixes = [every, *(every - {i} for i in names), *(frozenset({i}) for i in names)]
        for moved in filter(None, dict.fromkeys(mixes)):
            where = " ".join(f"{name}={'D' if i in moved else 'H'}" for i, name in names.items())
            yield f"{op.full_name} {where}", leaves, tree, moved
        if len(seen) == SHAPES:
            return


def outcome(op, leaves, tree, moved):
    placed = [
        leaf.to("cuda" if i in moved else "cpu", copy=True) if torch.is_tensor(leaf) else leaf
        for i, leaf in enumerate(leaves)
    ]
    args, kwargs = tree_unflatten(placed, tree)
    try:
        result = op(*args, **kwargs)
        torch.cuda.synchronize()
    except Exception as error:
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return " ".join(sorted({t.device.type for t in tree_leaves(result) if torch.is_tensor(t)}))


def outcomes(ops, before=lambda name: True):
    for op in ops:
        try:
            for name, *call in calls(op):
                if before(name):
                    yield name, outcome(op, *call)
        except Exception as error:
            print(f"{op.full_name} has no samples: {error!r:.100}", file=sys.stderr)


def record_share(path, share, shares):
    """Some calls crash the process or lose the GPU, so each is written down before it is made."""
    with open(path, "a+", buffering=1) as file:
        file.seek(0)
        done = dict(map(json.loads, file))

        def before(name):
            return name not in done and file.write(json.dumps([name, "Crash:"]) + "\n")

        for name, result in outcomes(operators()[share::shares], before):
            file.write(json.dumps([name, result]) + "\n")
            if "CUDA error" in result:
                os._exit(1)


def record(path, shares=8):
    def finish(share):
        command = [sys.executable, "-m", __spec__.name, "share", path, str(share), str(shares)]
        return any(subprocess.run(command).returncode == 0 for _ in range(20))

    with ThreadPoolExecutor(shares) as pool:
        return all(pool.map(finish, range(shares)))


def compare(path):
    truth = dict(map(json.loads, Path(path).read_text().splitlines()))
    ops = operators()
    import tests.standin.installed  # noqa: F401

    tally = Counter()
    for name, here in outcomes(ops, truth.__contains__):
        there = truth[name]
        refused = ":" in there, ":" in here
        kind = {
            (False, False): "same" if here == there else "result elsewhere",
            (False, True): "falsely refused",
            (True, False): "falsely accepted",
            (True, True): "same" if here.split(":")[0] == there.split(":")[0] else "other error",
        }[refused]
        tally[kind] += 1
        if kind != "same":
            print(f"{kind}: {name}: {there:.110} | {here:.70}")
    print(dict(tally))
    return not tally["falsely refused"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    verb, path, *numbers = sys.argv[1:]
    if verb == "share":
        record_share(path, *map(int, numbers))
    else:
        sys.exit(not {"record": record, "compare": compare}[verb](path, *map(int, numbers)))
