"""`passblame judge`: whether a generated kernel answers its task.

`docs/guides/judge.md` has the rules.
"""
