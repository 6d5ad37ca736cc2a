"""A run from its trigger, through its phases, to its verdict."""
