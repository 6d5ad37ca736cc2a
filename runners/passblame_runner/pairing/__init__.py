"""Holds two sides' saved launches against each other: their time, and whose change it is."""
