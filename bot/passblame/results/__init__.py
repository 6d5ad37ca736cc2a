"""Readers of what a job hands back. All of it is untrusted: see `docs/internals/results.md`."""

from passblame.results.archive import Artifact, unpack_artifact
from passblame.results.jsonl import read_results
from passblame.results.model import Results, ResultsError, Section

__all__ = ["Artifact", "Results", "ResultsError", "Section", "read_results", "unpack_artifact"]
