"""Records the compiles of a suite that calls TVM, and watches the tests that run again."""
