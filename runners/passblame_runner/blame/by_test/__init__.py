"""Finds the pass by running the test again, for a compiler that can only be observed."""
