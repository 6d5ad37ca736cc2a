"""What the service remembers. Functions here take a connection; callers choose the transaction."""
