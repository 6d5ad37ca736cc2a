"""Runs at set times, and the regressions that they find.

`docs/guides/schedules.md` describes them.
"""
