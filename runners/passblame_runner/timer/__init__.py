"""Runs one side's tests when a job asks for a lap, and says what the GPU did for each call."""
