"""`passblame judge`: whether a generated kernel answers its task. `docs/judge.md` has the rules."""
