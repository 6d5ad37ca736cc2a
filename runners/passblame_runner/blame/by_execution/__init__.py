"""Finds the pass by running the modules of a compiler whose passes can be stepped."""
