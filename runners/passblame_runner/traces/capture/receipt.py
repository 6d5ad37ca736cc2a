"""What a capture tells its plugin, and what the plugin answers."""

from dataclasses import dataclass

from passblame_runner.records import Word

MODE_VARIABLE = "PASSBLAME_TRACE_MODE"
FOLDER_VARIABLE = "PASSBLAME_TRACE_FOLDER"


class Mode(Word):
    UNTRACED = "untraced"
    IKET = "iket"
    PROTON_SCOPES = "proton-scopes"
    PROTON_KERNELS = "proton-kernels"
    TORCH = "torch"


@dataclass(frozen=True)
class Receipt:
    """One process's tests. A tool's exit code proves neither that they ran nor that they passed."""

    iket_pass: str | None
    passed: int
    failed: list[str]
    problem: str | None  # why it did not get to the end
    imports_scopes: bool  # so its kernels may have Proton's scopes in them
