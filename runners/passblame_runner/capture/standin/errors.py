"""What the stand-in raises in place of a wrong answer."""


class Unsupported(Exception):
    """The test needs something that only a real GPU can do, so it is not judged."""
