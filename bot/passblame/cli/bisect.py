"""`passblame bisect`: the commit or compiler release that brought a finding."""

import json
import re
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
from packaging.version import InvalidVersion, Version

from passblame.bisection.facts import Described, Facts, empty_facts, facts_of
from passblame.bisection.inquiry import Inquiry, Point, Probe, over_commits, over_releases
from passblame.bisection.probing import probe_job, read_probe
from passblame.bisection.search import Ending
from passblame.bisection.target import Target, look_for
from passblame.cli import COULD_NOT_TELL
from passblame.cli.commits import resolve_commit
from passblame.cli.out import filling
from passblame.cli.output import print_report, progress
from passblame.cli.suite import Suite, scratch_folder, suite_options, with_option
from passblame.compare import Comparison, Finding, Status
from passblame.environments import SetupError
from passblame.environments.git import Remote, ask_git
from passblame.environments.releases import between, releases
from passblame.jobs.execute import Execution
from passblame.results import ResultsError, read_results
from passblame.spec import JobSpec, Recipe, Side
from passblame.templating.rendering import render_template
from passblame_runner.records import RESULTS_FILE

_EXIT_CODES = {"found": 1, "range": 1, "nothing-new": 0}
_PULL = re.compile(r"^Merge pull request #(\d{1,9})\b|\(#(\d{1,9})\)$")


@click.command(options_metavar="[OPTIONS] [--]")
@click.option("--good", metavar="REF", help="A commit, or release of --package, that is right.")
@click.option("--bad", metavar="REF", help="One that is wrong.  [default: HEAD, or the newest]")
@click.option("--package", metavar="NAME", help="Bisect this package's releases, not commits.")
@click.option("--releases", "listed", metavar="LIST", help="The releases to try, with commas.")
@click.option("--finding", metavar="ID", help="What to look for.  [default: the weightiest]")
@with_option("--with", "packages", "the environment's")
@suite_options
def bisect(
    good: str | None,
    bad: str | None,
    package: str | None,
    listed: str | None,
    finding: str | None,
    packages: tuple[str, ...],
    **options: Any,
) -> int:
    """Find the commit or compiler release that brought a finding, and its pass.

    Exits 1 with a culprit, 0 if the bad end has nothing new, and 2 if it could not tell.

    \b
    passblame bisect --good v1.2 --bad main -- tests
    passblame bisect --package triton --good 3.4.0 --bad 3.8.0 -- tests
    """
    view = options["view"]
    try:
        suite = Suite(**options)
        recipe = suite.recipe(packages, None, configured=package is None)
        if package:
            versions = _versions(package, good, bad, listed)
            points = over_releases(Point(None, recipe), package, versions)
        elif listed:
            raise click.UsageError("--releases needs --package.")
        else:
            points = _commits(suite, recipe, good, bad)
        with filling(suite.out_folder()) as out, scratch_folder(suite.project.top) as folder:
            facts = _Session(suite, points, folder, out).bisect(finding)
    except (SetupError, ResultsError) as error:
        facts = empty_facts("failed", str(error))
    except click.ClickException as error:
        if view != "text":
            _show(empty_facts("failed", error.format_message()), view)
        raise
    _show(facts, view)
    return _EXIT_CODES.get(facts["outcome"], COULD_NOT_TELL)


def _show(facts: Facts, view: str) -> None:
    name = f"bisection/answer.{'md' if view == 'markdown' else 'txt'}.j2"
    print_report(json.dumps(facts, indent=2) if view == "json" else render_template(name, facts))


def _versions(package: str, good: str | None, bad: str | None, listed: str | None) -> list[str]:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", package, re.ASCII):
        raise click.BadParameter(f"{package!r} is not a package's name", param_hint="--package")
    if not good and not listed:
        raise click.UsageError("Give --good, a release that is right.")
    given = [each for each in re.split(r"[\s,;]+", listed or "") if each]
    for text in (*given, *filter(None, (good, bad))):
        try:
            Version(text)
        except InvalidVersion:
            raise click.UsageError(f"{text!r} is not a release, such as 3.8.0.") from None
    known = sorted(given, key=Version) or releases(package)
    good, bad = good or known[0], bad or known[-1]
    if Version(good) == Version(bad):
        raise click.UsageError(f"The good and the bad release are both {good}.")
    return between(known, good, bad)


def _commits(suite: Suite, recipe: Recipe, good: str | None, bad: str | None) -> list[Point]:
    top = suite.project.top
    if not suite.project.in_git:
        raise click.UsageError(
            "This folder is not in a git repository. To bisect a compiler, give --package."
        )
    if not good:
        raise click.UsageError("Give --good, a commit that is right.")
    first, last = resolve_commit(top, good, "--good"), resolve_commit(top, bad or "HEAD", "--bad")
    line = (
        ask_git(top, "rev-list", "--first-parent", "--reverse", f"{first}..{last}") or ""
    ).split()
    if not line:
        raise click.UsageError(
            f"--good must be older than --bad, and {good} holds {bad or 'HEAD'}."
        )
    if (fork := ask_git(top, "merge-base", first, last)) is None:
        raise click.UsageError(f"{good} and {bad or 'HEAD'} have no commit in common here.")
    # The step before a commit must be its own parent, or it is blamed for what others did.
    start = ask_git(top, "rev-parse", "--verify", "--quiet", f"{line[0]}^") or fork
    if start != first:
        progress(f"{good} is on another branch, so the search starts at {start[:7]}")
    return over_commits([start, *line], recipe, recipe)


@dataclass
class _Session:
    suite: Suite
    points: list[Point]
    scratch: Path
    out: Path
    count: int = 0

    def bisect(self, wanted: str | None) -> Facts:
        good, bad = self.points[0], self.points[-1]
        progress(f"running both ends, {_name(good)} and {_name(bad)}")
        sides = (Side("base", good.commit, good.pinned), Side("head", bad.commit, bad.pinned))
        spec = self.suite.spec(sides)
        comparison = self.suite.compare(self._execution(), spec, self.out)
        shown = _shown(comparison, wanted)
        if not shown:
            doubts = [doubt.detail or doubt.gap.value for doubt in comparison.doubts]
            return empty_facts(
                Ending.UNTESTABLE if doubts else "nothing-new", "; ".join(doubts) or None
            )
        ends = read_results(self.out / RESULTS_FILE)
        target = Target.of(shown[0], ends.side("head"))
        inquiry = Inquiry(partial(self._probe, spec, target), releases, target.compiler)
        if not target.evidence.relative:
            for point, section in ((bad, ends.side("head")), (good, ends.side("base"))):
                seen = look_for(target, section)
                inquiry.probes[point, 1] = Probe(point, 1, seen, section.environment)
        facts = facts_of(inquiry.answer(self.points), target, self._describe)
        return facts | {"other_findings": [each.id for each in shown[1:] if each.is_open]}

    def _probe(self, spec: JobSpec, target: Target, point: Point, turn: int) -> Probe:
        self.count += 1
        out = self.out / f"probe-{self.count}"
        progress(f"{'confirming' if turn > 1 else 'trying'} {_name(point)}")
        self._execution().run(probe_job(spec, out.name, target, self.points[0], point), out)
        probe = read_probe(target, point, turn, read_results(out / RESULTS_FILE))
        progress(f"{_name(point)}: {probe.mark}")
        return probe

    def _execution(self) -> Execution:
        """Each in the same empty folder: a kernel's path is part of its compile cache key."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(mode=0o700, exist_ok=True)
        remote = Remote(str(self.suite.project.top)) if self.points[0].commit else None
        return Execution(self.suite.host, self.scratch, remote)

    def _describe(self, commit: str) -> Described:
        """GitHub writes a pull request's number into the subject of what it merges."""
        subject = ask_git(self.suite.project.top, "log", "-1", "--format=%s", commit) or ""
        pull = _PULL.search(subject)
        return Described(subject, int(pull[1] or pull[2]) if pull else None)


def _shown(comparison: Comparison, wanted: str | None) -> list[Finding]:
    """The findings of the bad end, weightiest first."""
    at_bad = (Status.NEW, Status.SUSPECTED, Status.EXISTING)
    shown = [finding for finding in comparison.findings if finding.status in at_bad]
    if wanted is None:
        return [finding for finding in shown if finding.accepted is None]
    if chosen := [finding for finding in shown if finding.has_cause(wanted.lower())]:
        return chosen
    valid = ", ".join(finding.id for finding in shown[:20]) or "none"
    raise click.BadParameter(
        f"the bad end has no such finding. It has: {valid}", param_hint="--finding"
    )


def _name(point: Point) -> str:
    return " ".join(point.release) if point.release else (point.commit or "")[:7]
