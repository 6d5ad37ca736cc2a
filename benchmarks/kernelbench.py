"""How many of KernelBench's tasks shrink and run with no GPU.

    python -m benchmarks.kernelbench CHECKOUT/KernelBench/level1 CHECKOUT/KernelBench/level2

Each is judged with itself for an answer, which launches nothing. One counts if its values come out
right. `docs/benchmarks.md` has the figures.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def main(*levels: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), []
        for task in sorted(path.resolve() for level in levels for path in Path(level).glob("*.py")):
            answer = folder / f"{task.parent.name}-{task.name}"
            answer.write_text(re.sub(r"\bModel\b", "ModelNew", task.read_text()))
            lines.append(json.dumps({"id": answer.stem, "task": str(task), "answer": str(answer)}))
        (folder / "manifest").write_text("\n".join(lines))
        command = [sys.executable, "-m", "passblame", "judge", "--device=cpu"]
        subprocess.run(
            [*command, "--manifest=manifest", "--out=out"], cwd=folder, capture_output=True
        )
        found = [json.loads(x) for x in (folder / "out/verdicts.jsonl").read_text().splitlines()]
    for each in found:
        if each["values"] != "right":
            print(f"{each['id']}: {each['verdict']}: {each['reason'][:200]}")
    print(f"{sum(each['values'] == 'right' for each in found)} of {len(found)} shrink and run")
    print(f"median {statistics.median(each['cpu_seconds'] for each in found):.1f} s of CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
