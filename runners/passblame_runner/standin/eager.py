"""TorchScript runs eagerly: its interpreter is out of the mode's sight, and launches no Triton."""

import torch

from passblame_runner.imports import when_imported


def _spare_assert_close() -> None:
    """To look for DTensors it imports the compiler stack, which takes nearly as long as torch."""
    comparison = torch.testing._comparison
    if getattr(comparison, "_HAS_DTENSOR", False):
        comparison._HAS_DTENSOR = False  # there can be none until their module is imported
        when_imported("torch.distributed.tensor", lambda: setattr(comparison, "_HAS_DTENSOR", True))


def install() -> None:
    _spare_assert_close()
    script = torch.jit._state
    script.disable()
    # Forward-mode autograd scripts some formulas for the C++ side.
    when_imported("torch._decomp.decompositions_for_jvp", script.disable, before=script.enable)
