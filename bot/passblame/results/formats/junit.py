"""JUnit XML, as pytest, GoogleTest, CTest and others write it."""

import re
from typing import NoReturn
from xml.parsers import expat

from passblame.results import limits
from passblame.results.formats.model import Origin, Rows, moment, record, short
from passblame.results.model import ResultsError
from passblame_runner.records import Location, Outcome, Test

MAX_LOG = 8000
_OUTCOMES = {"failure": Outcome.FAILED, "error": Outcome.FAILED, "skipped": Outcome.SKIPPED}
_NOT_RUN = ("notrun", "disabled", "skipped")
_PLACE = re.compile(r"^\s*([^\s:]+\.\w+):(\d{1,9})\b", re.MULTILINE)


def recognises(text: str) -> bool:
    return re.search(r"<(\w+:)?test(suites?|case)[\s>/]", text[: 1 << 16], re.I) is not None


def read(text: str) -> Rows:
    reader = _Reader()
    try:
        reader.parser.Parse(text.encode(errors="replace"), True)
    except expat.ExpatError as error:
        why = expat.errors.messages[error.code]
        raise ResultsError(f"line {error.lineno}, column {error.offset}: not XML ({why})") from None
    yield from reader.tests
    yield Origin(max(filter(None, map(moment, reader.times)), default=None))


class _Reader:
    def __init__(self) -> None:
        self.parser = expat.ParserCreate("utf-8")  # the text is decoded, whatever it declares
        self.parser.buffer_text = True
        # Entities and default attributes are the ways in which XML grows, or names other files.
        self.parser.EntityDeclHandler = self.parser.AttlistDeclHandler = self._declared
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.tests: list[Test] = []
        self.times: list[str] = []
        self._open: list[str] = []
        self._suites = [""]
        self._case: dict[str, str] = {}
        self._outcome, self._message, self._log = Outcome.PASSED, "", ""
        self._elements = 0

    def _refuse(self, why: str) -> NoReturn:
        raise ResultsError(f"line {self.parser.CurrentLineNumber}: {why}")

    def _declared(self, *_: object) -> None:
        self._refuse("the XML declares entities or attributes, which JUnit has no use for")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2].lower()
        self._open.append(tag)
        self._elements += 1
        if len(self._open) > limits.MAX_NESTING:
            self._refuse(f"the XML is nested more than {limits.MAX_NESTING} deep")
        if len(self.tests) > limits.MAX_RECORDS or self._elements > limits.MAX_ITEMS:
            self._refuse(f"the results hold more than {limits.MAX_RECORDS:,} records")
        if tag == "testsuite":
            self._suites.append(attributes.get("name", ""))
            self.times.append(attributes.get("timestamp", ""))
        elif tag == "testcase":
            if not attributes.get("name", "").strip():
                self._refuse("a testcase has no name")
            not_run = attributes.get("status") in _NOT_RUN or attributes.get("result") in _NOT_RUN
            self._case, self._message, self._log = attributes, "", ""
            self._outcome = Outcome.SKIPPED if not_run else Outcome.PASSED
        elif tag in _OUTCOMES and self._outcome is not Outcome.FAILED:
            self._outcome = _OUTCOMES[tag]
            self._message = attributes.get("message") or attributes.get("type", "")

    def _text(self, text: str) -> None:
        if self._open and self._open[-1] in ("failure", "error"):
            self._log = (self._log + text)[-MAX_LOG:]

    def _end(self, _: str) -> None:
        tag = self._open.pop()
        if tag == "testsuite":
            self._suites.pop()
        elif tag == "testcase":
            self.tests.append(self._test())

    def _test(self) -> Test:
        case = self._case
        owner = case.get("classname", self._suites[-1]).strip()
        id = "::".join(short(part) for part in (owner, case["name"].strip()) if part)
        try:
            seconds = min(max(0.0, float(case.get("time", 0))), 1e9)
        except ValueError:
            seconds = 0.0
        if self._outcome is not Outcome.FAILED:
            return record(
                Test, id=id, outcome=self._outcome, message=self._message[:300], seconds=seconds
            )
        message = self._message[-MAX_LOG:]
        log = self._log.strip() or message
        places = _PLACE.findall(log)
        location = Location(places[-1][0], int(places[-1][1])) if places else None
        return Test(id, Outcome.FAILED, _error(message, log), log or None, location, seconds)


def _error(message: str, log: str) -> str:
    """One line. Some releases of pytest put the whole traceback in the message."""
    vague = message.strip() in ("", "collection failure", "test setup failure", "Failed")
    text = log if vague else message
    # XML turns the line breaks of an attribute into spaces, unless they were escaped.
    if marked := re.search(r"(?:^|\s)E {3,20}(\S.*)", text):
        return marked[1].strip()[:300]
    return (text.strip() or message).partition("\n")[0].strip()[:300]
