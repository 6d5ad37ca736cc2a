"""Which job comes next in a run, and the comparison so far. Pure."""
