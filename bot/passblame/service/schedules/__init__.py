"""Runs at set times, and the regressions that they find. `docs/schedules.md` describes them."""
