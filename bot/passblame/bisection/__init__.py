"""Which commit or compiler release brought a finding. Pure, and shared by the bot and the terminal.

`docs/guides/bisection.md` describes the method.
"""
