"""Holds two sides' saved launches against each other: their time, and whose change it is."""

# Files that a job leaves in a side's `--save` folder beforehand, when that part is not needed.
NO_ARGUMENTS, NO_MODULES = "no-arguments", "no-modules"
