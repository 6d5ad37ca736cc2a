"""Carries out one job spec on this machine: its sides, pairing, tracing and benchmarks."""
