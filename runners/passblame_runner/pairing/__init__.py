"""Holds the saved launches of two sides against each other: their time, and whose change it is."""
