"""Launches that a side saves for the pairing step."""
