"""JUnit XML, as pytest, GoogleTest, CTest and others write it."""

import re
from dataclasses import dataclass
from typing import NoReturn
from xml.parsers import expat

from passblame.results import limits
from passblame.results.formats.model import Origin, Rows, moment, record, short
from passblame.results.model import ResultsError
from passblame_runner.records import Location, Outcome, Test

MAX_LOG = 8000
_OUTCOMES = {"failure": Outcome.FAILED, "error": Outcome.FAILED, "skipped": Outcome.SKIPPED}
# Some writers give the outcome only in a testcase's `status` or `result`.
_NOT_RUN = {"notrun", "disabled", "skipped", "skip", "suppressed", "ignored", "pending"}
_FAILED = {"fail", "failed", "failure", "error", "errored", "timeout", "crashed", "aborted"}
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


@dataclass
class _Suite:
    name: str
    tests_before: int
    counts_failures: bool = False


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
        self._suites = [_Suite("", 0)]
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
            counts = (attributes.get(name, "").strip(" 0") for name in ("failures", "errors"))
            self._suites.append(_Suite(attributes.get("name", ""), len(self.tests), any(counts)))
            self.times.append(attributes.get("timestamp", ""))
        elif tag == "testcase":
            if not attributes.get("name", "").strip():
                self._refuse("a testcase has no name")
            self._begin(attributes)
        elif tag in _OUTCOMES:
            if self._is_suites_own(tag):
                self._begin(self._suite_as_case())
            if self._outcome is not Outcome.FAILED or not (self._message or tag == "skipped"):
                self._message = attributes.get("message") or attributes.get("type", "")
                self._outcome = Outcome.FAILED if self._could_not_start() else _OUTCOMES[tag]

    def _begin(self, case: dict[str, str]) -> None:
        self._case, self._message, self._log = case, "", ""
        said = {case.get(name, "").strip().lower() for name in ("status", "result")}
        self._outcome = Outcome.SKIPPED if said & _NOT_RUN else Outcome.PASSED
        if said & _FAILED:
            self._outcome = Outcome.FAILED

    def _could_not_start(self) -> bool:
        """CTest fails a test that lacks its executable, files or fixture, but writes a skip."""
        ctest = self._case.get("status") == "notrun" and "result" not in self._case
        return ctest and bool(self._message) and not self._message.startswith(("SKIP_", "Disabled"))

    def _is_suites_own(self, tag: str) -> bool:
        """An error outside any test, as when the program dies or its set-up fails."""
        return tag in ("failure", "error") and "testcase" not in self._open

    def _suite_as_case(self) -> dict[str, str]:
        return {"classname": "", "name": self._suites[-1].name.strip() or "testsuite"}

    def _text(self, text: str) -> None:
        if self._open and self._open[-1] in ("failure", "error"):
            self._log = (self._log + text)[-MAX_LOG:]

    def _end(self, _: str) -> None:
        tag = self._open.pop()
        if tag == "testsuite":
            suite = self._suites[-1]
            if suite.counts_failures and suite.tests_before == len(self.tests):
                self._begin(self._suite_as_case() | {"status": "failed"})
                self._message = "the suite counts a failure, and lists no test"
                self.tests.append(self._test())
            self._suites.pop()
        elif tag == "testcase" or self._is_suites_own(tag):
            self.tests.append(self._test())

    def _test(self) -> Test:
        case = self._case
        owner = case.get("classname", self._suites[-1].name).strip()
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
