"""The method on real nightlies."""

from benchmarks.history import found
from passblame.history import history_of, levels
from passblame.results.formats.files import read_run


def test_a_kernel_slowed_by_a_tenth_is_nominated(shared):
    paths = sorted((shared / "results/liger").iterdir())
    last = max(index for index, path in enumerate(paths) if "7644a0f" in path.name)
    *earlier, base, head = (read_run(path, "head").side("head") for path in paths[: last + 1])
    assert found(base, head, history_of(levels(run.measurements) for run in earlier)) >= 0.55
