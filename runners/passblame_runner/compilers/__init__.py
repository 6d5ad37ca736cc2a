"""What the searches need from a compiler, and each compiler's way of providing it."""
