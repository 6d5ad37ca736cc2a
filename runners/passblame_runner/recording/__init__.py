"""What a worker is told, and how it writes down its tests and launches."""
