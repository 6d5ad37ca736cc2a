"""Runs one side in worker processes, and writes its section whatever becomes of them."""
