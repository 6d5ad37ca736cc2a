"""Runs a suite with no GPU, and records what it launches."""
