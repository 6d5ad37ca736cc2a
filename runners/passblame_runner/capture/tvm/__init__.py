"""Records the compiles of a suite that calls TVM, and looks into the tests that fail."""
