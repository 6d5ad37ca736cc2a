"""Read a side's requirements file. It comes from the code under test."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from passblame.encoding import NotText, decoded
from passblame.environments import SetupError

MAX_BYTES = 4 << 20
MAX_FILES = 50
MAX_REQUIREMENTS = 2000

_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url"}
_SHORT["-f"] = "--find-links"
_INDEXES = ("--index-url", "--extra-index-url", "--find-links", "--trusted-host")
_NO_EFFECT = ("--prefer-binary", "--require-hashes", "--only-binary", "--use-feature")
_PLAIN = re.compile(r"([\w.-]+)\s*(\[[^\]]*\])?\s*([<>=!~][^;]*?)?\s*(;.*)?")


@dataclass(frozen=True)
class Requirements:
    packages: tuple[str, ...] = ()
    index_options: tuple[str, ...] = ()  # for uv


def read_requirements(project: Path, name: str, boundary: Path) -> Requirements:
    """Read `project/name` and the files that it includes, none of which may leave `boundary`."""
    reader = _Reader(project, boundary.resolve())
    reader.read(project / name, reader.packages)
    options = reader.options
    if "--extra-index-url" in " ".join(options):
        options.append("--index-strategy=unsafe-best-match")  # as pip, for which it was written
    return Requirements(_joined(reader.packages, reader.constraints), tuple(options))


@dataclass
class _Reader:
    project: Path
    boundary: Path
    packages: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    seen: set[Path] = field(default_factory=set)

    def read(self, file: Path, into: list[str]) -> None:
        shown = str(file).removeprefix(f"{self.project}/")[:200]
        try:
            real = file.resolve()
        except (OSError, RuntimeError, ValueError):
            raise SetupError(f"{shown} is not a file") from None
        if real in self.seen:
            return
        self.seen.add(real)
        if len(self.seen) > MAX_FILES:
            raise SetupError(f"the requirements are spread over more than {MAX_FILES} files")
        held, first = "", 1
        for number, line in enumerate([*self._text(real, shown).splitlines(), ""], 1):
            line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
            first = first if held else number
            held += line.removesuffix("\\")
            if held.strip() and not line.endswith("\\"):
                self._line(held.strip(), file, f"{shown}, line {first}", into)
            held = held if line.endswith("\\") else ""

    def _text(self, file: Path, shown: str) -> str:
        if not file.is_relative_to(self.boundary):
            raise SetupError(f"{shown} lies outside the repository")
        if not file.is_file():
            raise SetupError(f"there is no requirements file {shown}")
        if file.stat().st_size > MAX_BYTES:
            raise SetupError(f"{shown} is larger than {MAX_BYTES >> 20} MiB")
        try:
            return decoded(file.read_bytes()).replace("\0", "")
        except NotText as error:
            raise SetupError(f"{shown}, {error}") from None

    def _line(self, line: str, file: Path, where: str, into: list[str]) -> None:
        if len(into) >= MAX_REQUIREMENTS:
            raise SetupError(f"{where}: there are more than {MAX_REQUIREMENTS:,} requirements")
        if not line.startswith("-"):
            into.append(re.split(r"\s--(?:hash|config-settings)\b", line)[0].strip()[:2000])
            return
        match = re.fullmatch(r"(--[\w-]*|-.?)[\s=]*(.*)", line)
        assert match
        option = _SHORT.get(match[1], match[1])
        try:
            value = next(iter(shlex.split(match[2][:2000])), "")
        except ValueError:
            raise SetupError(f"{where}: a quote is not closed") from None
        if option == "--requirement":
            self.read(file.parent / value, into)
        elif option == "--constraint":
            self.read(file.parent / value, self.constraints)
        elif option == "--editable":
            into.append(value if "/" in value or value.startswith(".") else f"./{value}")
        elif option == "--find-links" and "://" not in value:
            self.options.append(f"{option}={(file.parent / value).absolute()}")
        elif option in (*_INDEXES, "--no-binary"):
            self.options.append(f"{option}={value}")
        elif option in ("--pre", "--no-index"):
            self.options.append("--prerelease=allow" if option == "--pre" else option)
        elif option not in _NO_EFFECT:
            raise SetupError(f"{where}: the option {option[:60]} is not supported")


def _joined(packages: list[str], constraints: list[str]) -> tuple[str, ...]:
    """Give each requirement every bound that the files put on its name, as pip would."""
    bounds: dict[str, list[str]] = {}
    for line in (*packages, *constraints):
        if (match := _PLAIN.fullmatch(line)) and match[3] and not match[4]:
            bounds.setdefault(canonicalize_name(match[1]), []).append(match[3])
    joined = []
    for line in packages:
        if match := _PLAIN.fullmatch(line):
            all_bounds = dict.fromkeys(
                filter(None, [match[3], *bounds.get(canonicalize_name(match[1]), [])])
            )
            line = f"{match[1]}{match[2] or ''}{','.join(all_bounds)} {match[4] or ''}".strip()
        joined.append(line)
    return tuple(dict.fromkeys(joined))
