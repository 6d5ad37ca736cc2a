"""Draws mutants of the suite by a seed, evenly over families, rules and kernels."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .rules import FAMILIES, edits
from .sites import Edit, Site, apply, find_sites

SUITE = Path(__file__).parent / "suite"
SEED = 0
COUNT = 220
UNMUTATED = "unmutated"


@dataclass(frozen=True)
class Mutant:
    id: str
    kernel: str
    family: str
    rule: str
    description: str
    source: str

    @property
    def digest(self) -> str:
        return digest(self.source)

    @property
    def file_name(self) -> str:
        # A module of its own gives its kernels a name of their own in reports.
        return f"test_{self.id}.py"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def originals() -> list[Mutant]:
    return [
        Mutant(path.stem, path.stem, UNMUTATED, "", "as written", path.read_text("ascii"))
        for path in sorted(SUITE.glob("*.py"))
    ]


def describe(site: Site, edit: Edit) -> str:
    def brief(text: str) -> str:
        line = " ".join(text.split())
        return line if len(line) <= 90 else f"{line[:50]} ... {line[-35:]}"

    node, text = next(iter(edit.items()))
    change = "swapped with" if len(edit) > 1 else "becomes"
    return f"line {node.lineno}: `{brief(site.text(node))}` {change} `{brief(text)}`"


def mutants_of(original: Mutant) -> Iterator[Mutant]:
    seen, numbers = {original.source}, Counter()
    for site in find_sites(original.source):
        for family, rule, edit in edits(site):
            source = apply(original.source, edit)
            if source not in seen:
                seen.add(source)
                numbers[rule] += 1
                name = f"{original.kernel}__{rule}_{numbers[rule]}"
                yield Mutant(name, original.kernel, family, rule, describe(site, edit), source)


def draw(seed: int = SEED, count: int = COUNT) -> list[Mutant]:
    """The families take turns, so any start of the list is balanced too."""
    pool = [mutant for original in originals() for mutant in mutants_of(original)]
    # A digest shuffles alike on every Python, which `random` does not promise.
    pool.sort(key=lambda mutant: digest(f"{seed} {mutant.id}"))
    left = {family: [mutant for mutant in pool if mutant.family == family] for family in FAMILIES}
    drawn, uses = [], Counter()

    def wear(mutant: Mutant) -> tuple[int, int, int]:
        return uses[mutant.rule], uses[mutant.family, mutant.kernel], uses[mutant.kernel]

    while len(drawn) < count and any(left.values()):
        for candidates in filter(None, left.values()):
            mutant = min(candidates, key=wear)
            candidates.remove(mutant)
            uses.update([mutant.rule, (mutant.family, mutant.kernel), mutant.kernel])
            drawn.append(mutant)
    return drawn[:count]


def write(mutants: list[Mutant], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Keeps pytest from taking its settings from a folder above.
    (folder / "pytest.ini").write_text("[pytest]\n")
    for mutant in mutants:
        (folder / mutant.file_name).write_text(mutant.source)
