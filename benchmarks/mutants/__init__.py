"""How many of the mutants that fail on a GPU does passblame catch with none?

    python -m benchmarks.mutants list [--seed N] [--count N] [--write DIR]
    python -m benchmarks.mutants oracle ORACLE.json [--seed N] [--count N]    # on a GPU
    python -m benchmarks.mutants score ORACLE.json [--jobs N] [OPTIONS_OF_RUN]

`suite/` holds the kernels, `rules.py` the ways to break them, and `selection.py` draws from those.
An edit to any of the three needs a new oracle.
"""
