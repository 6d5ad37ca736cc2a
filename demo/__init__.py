"""`make demo`: the real bot, runner and compilers, with GitHub stood in for on loopback."""
