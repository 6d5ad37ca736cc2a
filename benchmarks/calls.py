"""False alarms, power and cost of timing calls, through whole jobs. Needs an sm_90 GPU.

Run from the checkout: `python -m benchmarks.calls [JOBS]`. Each job has its own processes.
"""

import shutil
import statistics
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from passblame_runner.records import Pace, Timed
from tests.timing.jobs import timed

SUITE = Path(__file__).with_name("suites") / "calls.py"


def slow_down(folder: Path) -> None:
    (folder / "test_calls.py").write_text(SUITE.read_text().replace("MORE = False", "MORE = True"))


def job() -> tuple[Timed, ...]:
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as scratch:
        shutil.copy(SUITE, Path(project, "test_calls.py"))
        section = timed(Path(project), slow_down, Path(scratch))
    assert section.complete and section.end and section.environment, section.end
    held = sum({call.test: call.timing.seconds for call in section.timed if call.timing}.values())
    found = Counter((call.test.partition("[")[0], outcome(call)) for call in section.timed)
    print(f"{section.environment.gpu}: {held:.0f} s for {dict(found)}", flush=True)
    return section.timed


def outcome(call: Timed) -> str:
    return str(call.timing.pace if call.timing else call.untimed or "alone")


def main(jobs: int) -> None:
    with ProcessPoolExecutor(jobs) as pool:  # they take turns, by the GPU's lock
        started = [pool.submit(job) for _ in range(jobs)]
        calls = [call for each in started for call in each.result()]
    equal = [call for call in calls if "test_equal" in call.test]
    timings = [call.timing for call in equal if call.timing]
    alarms = sum(each.pace in (Pace.SLOWER, Pace.FASTER) for each in timings)
    least, most = (pick(each.base_us for each in timings) for pick in (min, max))
    print(f"Equal calls of {least:.0f} to {most:.0f} µs: {dict(Counter(map(outcome, equal)))}")
    print(f"{alarms} alarms in {len(equal)} comparisons")
    slower = [call for call in calls if "test_slower" in call.test]
    for shapes in dict.fromkeys(call.shapes for call in slower):
        own = [call for call in slower if call.shapes == shapes]
        found = [call.timing for call in own if call.timing]
        us = statistics.median([each.base_us for each in found] or [0])
        ratio = statistics.median([each.ratio for each in found] or [1])
        name = " ".join([*(part.name for part in own[0].parts[:1]), *shapes])
        print(f"{name:40} {us:4.0f} µs {ratio - 1:+.1%} {dict(Counter(map(outcome, own)))}")
    caught = sum(outcome(call) == Pace.SLOWER for call in slower)
    print(f"{caught} of {len(slower)} slowdowns caught")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4)
