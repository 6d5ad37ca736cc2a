"""Hooks into Triton's runtime: its driver, its compiles, its launches and its autotuner."""
