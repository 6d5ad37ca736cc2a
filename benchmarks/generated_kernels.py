"""Holds the kernels that `torch.compile` generates with no GPU against those of a real one.

    python -m benchmarks.generated_kernels               # both, beside a GPU
    python -m benchmarks.generated_kernels cuda|cpu OUT.json
    python -m benchmarks.generated_kernels GPU.json NO_GPU.json

A kernel is its text, with its signature, its hints and all else that decides its configs. The GPU's
side is plain pytest. `docs/benchmarks.md` has the figures.
"""

import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "tests/inductor/programs.py"
CONFTEST = """
import json, pathlib, pytest

@pytest.fixture(autouse=True)
def code(request, monkeypatch):
    from torch._inductor.graph import GraphLowering
    texts = []
    monkeypatch.setattr(GraphLowering, "save_output_code", texts.append)
    yield
    pathlib.Path(request.node.callspec.id + ".code").write_text(json.dumps(texts))
"""
KERNEL = re.compile(r"async_compile\.triton\('\w+', '''(.*?)'''", re.DOTALL)
NAME = re.compile(r"triton_[a-z]{3}_fused\w*")
# A hash of the machine's Triton and its driver, and the folders of the run.
OF_THE_MACHINE = re.compile(r"'backend_hash': '\w+'|/[\w/.-]+\.py")


def generate(device: str) -> dict[str, list[str]]:
    """Each program's modules. It must pass."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(PROGRAMS, folder / "test_programs.py")
        (folder / "conftest.py").write_text(CONFTEST)
        ours = ["passblame_runner", "--out=out", "--device=cpu", "--"]
        command = [sys.executable, "-m", *(ours if device == "cpu" else ["pytest"]), "-q"]
        variables = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        print(device, *(done.stdout + done.stderr).splitlines()[-1:], file=sys.stderr)
        if device == "cpu":
            records = map(json.loads, (folder / "out/results.jsonl").read_text().splitlines())
            verdicts = [each["verdict"] for each in records if each["type"] == "launch"]
            print(f"{verdicts.count('agrees')} of {len(verdicts)} launches agree", file=sys.stderr)
        return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.code"))}


def kernels(modules: list[str]) -> str:
    return OF_THE_MACHINE.sub(
        "", "".join(text for each in modules for text in KERNEL.findall(each))
    )


def compare(real: dict[str, list[str]], stood_in: dict[str, list[str]]) -> None:
    same = 0
    for program, modules in real.items():
        named = [kernels(each) for each in (modules, stood_in.get(program, []))]
        texts = [NAME.sub("kernel", each).replace(", '", ",\n'").split("\n") for each in named]
        if equal := bool(named[0]) and texts[0] == texts[1]:
            print(f"{program}: the same{'' if named[0] == named[1] else ', but for their names'}")
        else:
            diff = list(difflib.unified_diff(*texts, "GPU", "no GPU", n=0, lineterm=""))
            print(f"{program}: different", *diff[:24], sep="\n    ")
        same += equal
    print(f"{same} of {len(real)} programs have the same kernels")


def main(first: str = "", second: str = "") -> None:
    if first in ("cuda", "cpu"):
        Path(second).write_text(json.dumps(generate(first)))
    elif first:
        compare(*(json.loads(Path(each).read_text()) for each in (first, second)))
    else:
        compare(*ThreadPoolExecutor().map(generate, ("cuda", "cpu")))


if __name__ == "__main__":
    main(*sys.argv[1:])
