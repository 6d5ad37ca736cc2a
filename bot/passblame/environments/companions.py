"""What must be pinned beside a compiler's release for it to work."""

from passblame_runner import tvm_releases


def pins_for(package: str, version: str) -> tuple[str, ...]:
    """TVM's wheels accept releases of tvm-ffi that break them."""
    pin, series = f"{package}=={version}", tvm_releases.series(version)
    if series is None or package.lower().replace("_", "-") != tvm_releases.TVM:
        return (pin,)
    return pin, f"{tvm_releases.FFI}=={tvm_releases.FFI_RELEASES[series][1]}"
