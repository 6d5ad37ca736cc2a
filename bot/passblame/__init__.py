"""The trusted side: holds the tokens, and never imports code under test."""

from passblame_runner import __version__

__all__ = ["__version__"]
