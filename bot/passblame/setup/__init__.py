"""What `passblame init` writes and `passblame doctor` checks."""
