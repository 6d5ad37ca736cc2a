"""TVM, watched inside the process that calls it. All of its version quirks live here."""
