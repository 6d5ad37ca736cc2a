"""Triton 3.4 to 3.9 behind the compilers' interface. Importing this does not import Triton."""
