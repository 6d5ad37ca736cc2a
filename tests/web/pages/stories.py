"""Results that fill every part of a report, in plain words or in hostile ones."""

import hashlib
import json
from dataclasses import dataclass, field, replace

from passblame.compare import Profiling, compare
from passblame.report import CellResult, Report
from passblame.report.traces import TraceReport
from passblame.report.traces.page import page_html
from passblame_runner.records import ARTIFACTS_FOLDER, Better, Measurement, Trace
from passblame_runner.traces import read_trace, summarise
from tests.pairing import samples as pairing
from tests.results import samples
from tests.traces.samples import sample

# Whatever of this turned into markup would hold the word `injected`.
HOSTILE = (
    """"'></title></pre></code></svg><img class=injected src=injected.png>"""
    "<script class=injected>document.title='run'</script>\u202e{{7*7}}"
)
DIFF = """@@ -12 +12 @@
 %acc = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (tensor<128xf32, #blocked>) {
-  %row = tt.load %ptr, %mask : tensor<128x!tt.ptr<f32>, #blocked>
+  %first = arith.cmpi eq, %i, %c0 : i32
+  %row = tt.load %ptr : tensor<128x!tt.ptr<f32>, #blocked>
   %next = arith.addf %sum, %row : tensor<128xf32, #blocked>"""


@dataclass
class Story:
    """`word` goes into every name and message. `steps` replaces the pass-by-pass artifact."""

    word: str = ""
    steps: bytes | None = None
    files: dict[str, bytes] = field(default_factory=dict)

    def keep(self, content, suffix):
        name = hashlib.sha256(content).hexdigest() + suffix
        self.files[name] = content
        return name

    def miscompile(self):
        word, names = self.word, ["inline", "canonicalize", samples.PASS, "tritongpu-pipeline"]
        steps = [
            {"pass": n + word, "stage": "ttgir" + word, "culprit": at == 2, "diff": DIFF + word}
            for at, n in enumerate(names)
        ]
        bundle = self.keep(b"a bundle", ".zip")
        return samples.miscompile(
            samples.PASS + word,
            ir_diff=DIFF + word,
            ir_before=self.keep(b"before", ".mlir"),
            ir_after=self.keep(b"after", ".mlir"),
            ir_steps=self.keep(self.steps or json.dumps(steps).encode(), ".json"),
            reproducer=replace(samples.reproducer(), bundle=bundle, module="module {\n}" + word),
        )

    def sides(self):
        word = self.word
        test, kernel = samples.TEST + word, pairing.KERNEL + word.replace(".", "")
        old = samples.launch(samples.fault(), test="tests/test_norm.py::test_bias", kernel="k.norm")
        base = samples.section(
            samples.launch(test=test, kernel=kernel),
            samples.passed("tests/test_gone.py::test_gone" + word),
            old,
            side="base",
            version="3.5.1",
        )
        head = samples.section(
            samples.launch(self.miscompile(), test=test, kernel=kernel),
            samples.launch(self.miscompile(), test=test + "_again", kernel=kernel),
            samples.failed(
                "tests/test_api.py::test_shape" + word, "KeyError" + word, log="E" + word
            ),
            samples.unjudged("inline PTX" + word, test="tests/test_asm.py::test_asm"),
            old,
            packages={"numpy" + word: "2.3" + word},
            notes=("The `cache` was cold." + word,),
        )
        return base, head

    def validated(self):
        return compare(*self.sides())

    def timed_sides(self):
        """With the follow-up job's results."""
        gpu = {"device": "cuda", "gpu": "H100" + self.word}
        spilling = pairing.changed(registers=255, spilled=96)
        base = samples.section(samples.launch(resources=pairing.USUAL), side="base", **gpu)
        head = samples.section(samples.launch(resources=spilling), **gpu)
        traces = {side: read_trace(sample(f"iket-4.8-{side}")) for side in ("base", "head")}
        before, after = map(summarise, traces.values())
        page = page_html(TraceReport(before, after), traces) + self.word
        files = {"page": self.keep(page.encode(), ".html"), "perfetto": self.keep(b"{}", ".json")}
        records = (
            Trace("base", "iket", before.to_json()),
            Trace("head", "iket", after.to_json(), **files),
        )
        pair = pairing.pair(timing=pairing.timing(1.124), time_cause=pairing.by_pass())
        return base, head, pairing.follow_up(base, head, pair, traces=records)

    def timed(self):
        base, head, follow_up = self.timed_sides()
        return compare(base, head, profiling=Profiling(True, "iket", True), follow_up=follow_up)

    def benchmarked(self):
        def side(name, time):
            row = Measurement("rope, T=4096" + self.word, time, "ms", Better.LOWER, "rope")
            blank = Measurement("rope, T=8192" + self.word, None, "ms", Better.LOWER, "rope")
            return replace(samples.section(side=name, tool="Liger"), measurements=(row, blank))

        return compare(side("base", 1.0), side("head", 1.5))

    def report(self, folder, *comparisons):
        """Writes the artifacts, and has a cell for each comparison."""
        (folder / ARTIFACTS_FOLDER).mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / ARTIFACTS_FOLDER / name).write_bytes(content)
        cells = (
            CellResult(f"cell-{at}{self.word}", each, folder=str(folder))
            for at, each in enumerate(comparisons)
        )
        return Report(tuple(cells), "a1b2c3d" + "0" * 33, "9f8e7d6" + "0" * 33, "main" + self.word)

    def everything(self, folder):
        report = self.report(folder, self.validated(), self.timed(), self.benchmarked())
        broken = samples.section(error="the install failed" + self.word)
        broken = replace(broken, end=replace(broken.end, log="no such package" + self.word))
        others = (
            CellResult("broken", compare(self.sides()[0], broken)),
            CellResult("lost", failure="no runner picked it up" + self.word, url="javascript:1"),
        )
        return replace(report, cells=report.cells + others)
