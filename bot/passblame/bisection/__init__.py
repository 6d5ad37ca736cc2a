"""Which commit or compiler release brought a finding. Pure, and shared by the bot and the terminal.

`docs/bisection.md` describes the method.
"""
