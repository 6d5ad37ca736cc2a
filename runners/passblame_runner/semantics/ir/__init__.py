"""Generic-form MLIR as text and as a tree. Nothing here knows what an op means."""
