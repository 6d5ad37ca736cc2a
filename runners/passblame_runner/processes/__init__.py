"""Child processes that may die or hang, and that never outlive us."""
