"""What `passblame judge` runs beside a task or an answer. `docs/guides/judge.md` describes it."""
