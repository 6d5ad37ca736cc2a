"""From a file's bytes to its text: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""

import codecs
import json


class NotText(ValueError):
    def __init__(self, error: UnicodeDecodeError, first_line: int = 1) -> None:
        before = error.object[: error.start].decode(error.encoding, "replace")
        self.line = first_line + before.count("\n")
        self.complaint = f"this is not {error.encoding.upper()} text; save the file as UTF-8"
        super().__init__(f"line {self.line}: {self.complaint}")


def decoded(data: bytes, errors: str = "strict", *, whole: bool = True) -> str:
    """Unless `whole`, the bytes may stop inside a character."""
    try:
        return codecs.getincrementaldecoder(json.detect_encoding(data))(errors).decode(data, whole)
    except UnicodeDecodeError as error:
        raise NotText(error) from None
