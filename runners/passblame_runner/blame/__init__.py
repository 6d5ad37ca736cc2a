"""Searches for the pass behind a fault, written against the compilers' interface."""
