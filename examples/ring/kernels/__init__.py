"""Kernels for a ring buffer, written in TVMScript."""
