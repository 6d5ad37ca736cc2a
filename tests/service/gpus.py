"""Finishes Actions runs with prepared results. A commit's `kernel.txt` says what they are."""

import hashlib
from dataclasses import replace

from passblame.compare.identity import file_of
from passblame_runner.records import Failure
from tests.results import samples

KERNEL = "kernel.txt"
OTHER_TEST = "tests/test_norm.py::test_norm"
BAD_RELEASES = ("3.6.0", "3.7.1", "3.8.0")  # for a commit that says `old-kernel`
BUNDLE = b"a reproducer"
BUNDLE_NAME = f"{hashlib.sha256(BUNDLE).hexdigest()}.zip"


class Gpus:
    """`finish` ends a run by hand; `automatic` ends each as it is dispatched."""

    def __init__(self, hub):
        self.hub = hub
        self.release = "3.8.0"  # of the runners' own Triton
        self.environment = {}  # fields of the next results' `Environment`

    def automatic(self, on=True):
        self.hub.on_dispatch = self.finish if on else None

    def finish(self, run):
        spec = run.spec
        sections = [self.section(spec, side) for side in spec.sides]
        run.finish({"results.jsonl": samples.jsonl(*sections), f"artifacts/{BUNDLE_NAME}": BUNDLE})

    def runs(self, side=None, commit=None, kind="validate"):
        return [
            run
            for run in self.hub.runs
            if run.spec.kind == kind
            and side in (None, run.spec.sides[-1].name)
            and commit in (None, run.spec.sides[-1].commit)
        ]

    def wait_for(self, side, commit=None, count=1, kind="validate"):
        """The newest such run, once there are `count` of them."""
        self.hub.wait_for(lambda: len(self.runs(side, commit, kind)) >= count)
        return self.runs(side, commit, kind)[-1]

    def kernel(self, spec, side):
        return self.hub.repos[spec.repository].git.read(side.commit, KERNEL)

    def section(self, spec, side):
        text = self.kernel(spec, side).decode()
        words, _, test = text.partition("\n")
        words, test = words.split(), test or samples.TEST
        pins = (pin.partition("triton==")[2] for pin in side.recipe.packages)
        own = next((word for word in words if word.startswith("3.")), self.release)
        version, problems = next(filter(None, pins), own), []
        if "miscompile" in words or ("old-kernel" in words and version in BAD_RELEASES):
            reproducer = replace(samples.reproducer(), bundle=BUNDLE_NAME) if spec.reduce else None
            problems.append(samples.miscompile(reproducer=reproducer))
        if "crash" in words or ("crash-on-new-driver" in words and self.environment):
            problems.append(samples.crash())
        records = [samples.launch(*problems, test=test)]
        if not spec.only_tests or {OTHER_TEST, file_of(OTHER_TEST)} & set(spec.only_tests):
            records.append(samples.launch(test=OTHER_TEST, kernel="kernels.norm_kernel"))
        if "fails" in words or ("flaky" in words and spec.kind == "validate"):
            records.append(samples.failed(test))
        elif spec.kind in ("retry", "trials") and b"flaky" in self.kernel(spec, spec.sides[-1]):
            ways = (Failure(samples.failed().message, None, spec.rounds // 4),)
            records.append(replace(samples.passed(test), passes=spec.rounds // 2, failures=ways))
        if "skipped" in words:
            records[0] = samples.skipped(test)
        if "renamed" in words:
            records[0] = replace(records[0], kernel="pooling.pool")
        if "(norm)" in spec.pytest_args:
            records = [each for each in records if getattr(each, "test", None) == OTHER_TEST]
        error = "the install command failed" if "broken" in words else None
        setup = {"side": side.name, "version": version, **self.environment}
        return samples.section(*records, error=error, **setup)
