"""Searches for the pass behind a fault."""
