"""What the stand-in raises in place of a wrong answer."""


class Unsupported(Exception):
    """The test is not judged. The message completes "needs a real GPU: "."""
