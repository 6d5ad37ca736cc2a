"""What `passblame judge` runs beside a task or an answer. `docs/judge.md` describes it."""
