"""Tests that have ended, and whose records wait for their launches' checks."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from passblame_runner.recording.journal import Journal
from passblame_runner.records import Launch, Test

if TYPE_CHECKING:
    from passblame_runner.blame.by_execution.judge import Pending


class Backlog:
    """They are written in the order in which they ran."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: deque[tuple[Sequence[Pending], Callable[[], None]]] = deque()

    def end(self, records: Iterable[Launch | Test], checks: Sequence["Pending"]) -> None:
        """Ends the journal's open test. Its `records` are not asked for until they are ready."""
        if not checks and not self._waiting:
            self._journal.end(records)
            return
        end = self._journal.put_off()

        def write() -> None:
            for check in checks:  # also those that no record asks for: one may undo a guess
                check.result()
            end(records)

        self._waiting.append((checks, write))
        while self._waiting and all(check.ready() for check in self._waiting[0][0]):
            self._waiting.popleft()[1]()

    def settle(self) -> None:
        """Waits for the checks, and writes nothing, since a test may be open."""
        for checks, _ in self._waiting:
            for check in checks:
                check.result()

    def write(self) -> None:
        """Between two tests, or after the last."""
        while self._waiting:
            self._waiting.popleft()[1]()
