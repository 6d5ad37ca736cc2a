"""Executes PTX with numpy, over all threads of a batch of blocks. See `docs/internals/ptx.md`."""
