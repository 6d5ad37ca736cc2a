"""Runs a suite under a tracing tool, on a real GPU."""

from passblame_runner.traces.capture.errors import CaptureError
from passblame_runner.traces.capture.session import Capture, capture

__all__ = ["Capture", "CaptureError", "capture"]
