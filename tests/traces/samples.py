"""Real traces, and small IKET traces made to order.

In each pair under data/, the range `compute` or the kernel `settle` has three times the work on
head. The kernels are those of suites/, but for IKET 4.8 and Proton's tree, which traced others.
"""

import gzip
import json
from pathlib import Path

from passblame_runner.traces import read_trace, summarise

DATA = Path(__file__).with_name("data")
EPOCH = 1_798_172_010_538_324_577  # odd, so that a float could not hold it
PAIRS = {
    "iket-4.6": "compute",
    "iket-4.8": "compute",
    "proton-scopes": "compute",
    "proton-tree": "compute",
    "proton-kernels": "settle",
    "torch": "settle",
}


def sample(name):
    (path,) = DATA.glob(f"{name}.*")
    return path


def text_of(name):
    content = sample(name).read_bytes()
    return gzip.decompress(content) if sample(name).suffix == ".gz" else content


def summary_of(path):
    return summarise(read_trace(path))


def launch(*ranges, kernel="kernel", grid=1):
    """Each range is (name, start, end), and perhaps its block and its warp."""
    return {
        "kernelName": kernel,
        "gridDimX": grid,
        "ranges": [
            {
                "rangeName": name,
                "startTs": EPOCH + start,
                "endTs": EPOCH + end,
                "warpLocs": [{"ctaId": [block, 0, 0], "warpId": warp}] * 2,
            }
            for name, start, end, block, warp in ((*each, 0, 0)[:5] for each in ranges)
        ],
    }


def write(path, *launches):
    path.write_text(json.dumps({"launches": launches}))
    return path
