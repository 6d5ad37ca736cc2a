"""Decide which distributions an environment lacks for a list of requirements, and install those."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from passblame.environments import SetupError
from passblame.environments.installer import Installer
from passblame.environments.interpreter import Installed, installed_in
from passblame.environments.sources import Source, as_source

MAX_ROUNDS = 20


def resolve(requirements: Sequence[str], folder: Path, installer: Installer) -> list[Path]:
    resolution = _Resolution(installer, folder)
    for text in requirements:
        resolution.ask(text)
    return [entry for made in resolution.complete() for entry in (made, *_pth_entries(made))]


class _Resolution:
    def __init__(self, installer: Installer, folder: Path) -> None:
        self.installer, self.folder = installer, folder
        self.own = installer.interpreter.installed()
        self.folders: list[Path] = []
        # What the user named exactly. It stands even where another package asks for other
        # versions: torch pins its Triton, and trying another one is the whole point.
        self.fixed: dict[str, Installed] = {}
        self.asked: dict[str, Requirement] = {}

    def ask(self, text: str) -> None:
        if source := as_source(text, self.folder):
            if not source.marker or self._holds(_marker(source.marker)):
                self._take_source(source)
            return
        requirement = _requirement(text)
        name = canonicalize_name(requirement.name)
        if name in self.asked or not self._holds(requirement.marker):
            return
        self.asked[name] = requirement
        if any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier):
            if _satisfies(self.own.get(name), requirement):
                self.fixed[name] = self.own[name]
            else:
                self._take(self.installer.install(f"{name}{requirement.specifier}"))

    def complete(self) -> list[Path]:
        """Add what is still missing, leaving the environment's own out until one proves too old."""
        wanted: set[str] = set()
        opened: set[str] = set()
        added: list[Path] = []
        for _ in range(MAX_ROUNDS):
            needs = list(self._needs(self.own | installed_in(added) | self.fixed))
            missing = [need for need, met in needs if not met]
            if not missing:
                return self.folders + added
            if direct := [need for need in missing if need.url]:
                self.ask(f"{_plain(direct[0])} @ {direct[0].url}")
                continue
            wanted |= {_plain(need) for need in missing}
            opened |= {canonicalize_name(need.name) for need in missing}
            bounds = [f"{need.name}{need.specifier}" for need, met in needs if met]
            had = sorted((self.own.keys() - opened) | self.fixed.keys())
            pins = self.installer.choose(sorted(wanted), bounds, had)
            added = [self._install_pin(pin) for pin in pins]
        raise SetupError(f"no set of packages satisfies {', '.join(sorted(wanted))}")

    def _install_pin(self, pin: str) -> Path:
        if source := as_source(pin, self.folder):
            return self.installer.install(source.location, source.stamp())
        return self.installer.install(str(_requirement(pin)))

    def _take_source(self, source: Source) -> None:
        stamp = source.stamp()
        if source.unpacked:
            made = Path(source.location)
        else:
            made = self.installer.install(source.location, stamp)
        names = installed_in([made]).keys()
        if names and names <= self.fixed.keys():
            return
        self._take(made)
        for name in () if source.unpacked else names:
            self.asked[name] = _requirement(f"{name}[{','.join(source.extras)}]")

    def _take(self, made: Path) -> None:
        self.folders.append(made)
        self.fixed = installed_in([made]) | self.fixed

    def _needs(self, present: dict[str, Installed]) -> Iterator[tuple[Requirement, bool]]:
        """Each requirement that follows from those asked for, and whether `present` meets it."""
        queue, seen = list(self.asked.values()), set()
        while queue:
            need = queue.pop()
            name = canonicalize_name(need.name)
            found = present.get(name)
            met = name in self.fixed or _satisfies(found, need)
            if name not in self.fixed:
                yield need, met
            if found is None or not met:
                continue
            # The environment answers for its own packages' needs, though not for their extras.
            own = found is self.own.get(name)
            for extra in sorted(need.extras | (set() if own else {""})):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    queue += self._requires(found, extra)

    def _requires(self, found: Installed, extra: str) -> Iterable[Requirement]:
        needs = map(_requirement, PathDistribution(Path(found.info)).requires or ())
        return [
            need
            for need in needs
            if self._holds(need.marker, extra) and not (extra and self._holds(need.marker))
        ]

    def _holds(self, marker: Marker | None, extra: str = "") -> bool:
        facts = {**self.installer.interpreter.markers, "extra": extra}
        return marker is None or marker.evaluate(facts)


def _plain(need: Requirement) -> str:
    extras = f"[{','.join(sorted(need.extras))}]" if need.extras else ""
    return f"{need.name}{extras}{need.specifier}"


def _satisfies(found: Installed | None, need: Requirement) -> bool:
    try:
        return found is not None and need.specifier.contains(found.version, prereleases=True)
    except InvalidVersion:
        return not need.specifier


def _requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise SetupError(
            f"{text[:200]!r} is not a requirement such as triton==3.8.0, a wheel or a ./path"
        ) from None


def _marker(text: str) -> Marker:
    try:
        return Marker(text)
    except InvalidMarker:
        raise SetupError(f"{text[:200]!r} is not an environment marker") from None


def _pth_entries(made: Path) -> Iterator[Path]:
    """Python reads `.pth` files in site folders alone, and some wheels keep their code in one."""
    for file in sorted(made.glob("*.pth")):
        if file.is_file() and not file.is_symlink():
            for line in file.read_text(errors="replace").splitlines():
                if line and not line.startswith(("#", "import ", "/")) and (made / line).is_dir():
                    yield made / line
