"""Runs beside the code under test, in that code's environment."""

__version__ = "0.2.0"
