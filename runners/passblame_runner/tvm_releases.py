"""Which releases of TVM work with which of tvm-ffi and of the CUTLASS DSL.

The runner notes a conflict in its results, and `passblame doctor` explains it beforehand.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

TVM, FFI = "apache-tvm", "apache-tvm-ffi"
# By TVM's series: the oldest tvm-ffi that its wheels accept, and one that was seen to work.
FFI_RELEASES = {
    "0.25": ("0.1.12", "0.1.12"),
    "0.26": ("0.1.13.post2", "0.1.13.post3"),
    "0.27": ("0.1.14.post0", "0.1.14.post1"),
}
FIRST_BROKEN_FFI = "0.1.16"  # 0.25 does not import with it, and the others crash in `save_json`
CUTLASS = tuple(
    f"nvidia-cutlass-dsl{part}" for part in ("", "-libs-base", "-libs-core", "-libs-cu13")
)
CUTLASS_RELEASE = "4.6.0"
# TVM compares these with what is installed before it loads a kernel for IKET.
IKET_TOOLS = {"nvidia-cuda-nvrtc": "13.2.78", "nvidia-cuda-nvdisasm": "13.3.73"}


@dataclass(frozen=True)
class Conflict:
    package: str
    found: str | None
    wanted: str  # a requirement that would work


def series(version: str | None) -> str | None:
    """Such as `0.26`, if passblame knows it."""
    found = ".".join(map(str, _numbers(version or "")[:2]))
    return found if found in FFI_RELEASES else None


def ffi_conflict(packages: Mapping[str, str]) -> Conflict | None:
    known, ffi = series(packages.get(TVM)), packages.get(FFI)
    if known is None or ffi is None:
        return None
    oldest, working = FFI_RELEASES[known]
    if _numbers(oldest) <= _numbers(ffi) < _numbers(FIRST_BROKEN_FFI):
        return None
    return Conflict(FFI, ffi, f"{FFI}=={working}")


def iket_conflicts(packages: Mapping[str, str]) -> tuple[Conflict, ...]:
    """What would make TVM refuse to run under IKET."""
    known = series(packages.get(TVM))
    if known is None:
        return ()
    if known == "0.25":
        return (Conflict(TVM, packages[TVM], f"{TVM}>=0.26"),)
    conflicts = []
    for name, wanted in (dict.fromkeys(CUTLASS, CUTLASS_RELEASE) | IKET_TOOLS).items():
        found, or_newer = packages.get(name), name in CUTLASS and known != "0.26"
        if found != wanted and not (found and or_newer and _numbers(found) >= _numbers(wanted)):
            conflicts.append(Conflict(name, found, f"{name}{'>=' if or_newer else '=='}{wanted}"))
    return tuple(conflicts)


def _numbers(version: str) -> tuple[int, ...]:
    """A post-release sorts after its release. Development and local parts are ignored."""
    found = re.match(r"(\d+(?:\.\d+)*)(?:\.post(\d+))?", version)
    return tuple(map(int, [*found[1].split("."), *filter(None, [found[2]])])) if found else ()
