"""Two thirds of a launch's line recur on other lines, and are parsed only once."""

import json
from typing import Any

from passblame.results.decode import Check, FieldError

_START = '{"type":"launch",'
_LEAST = {"test": "", "kernel": "", "ordinal": 0, "verdict": "agrees"}
_LONGEST = 2000
_MOST = 20_000


class Recurring:
    def __init__(self, check_launch: Check) -> None:
        self._check = check_launch
        self._known: dict[tuple[str, str], dict[str, Any] | None] = {}

    def split(self, line: str) -> tuple[str, dict[str, Any]] | None:
        """The line less what recurs, and the checked fields of that.

        None unless it is laid out as the runner writes it. Such a line is parsed whole.
        """
        first, _, rest = line.partition(',"location":')
        # With no brace but the opening one ahead of them, the parts cut out are not nested.
        if not first.startswith(_START) or first.rfind("{") or len(rest) > _LONGEST:
            return None
        settings, _, rest = rest.partition(',"seconds":')
        seconds, _, rest = rest.partition(',"resources":')
        resources, found, last = rest.partition(',"inputs":')
        if not found or "{" in seconds:
            return None
        key = (settings, resources)
        if key not in self._known:
            if len(self._known) == _MOST:
                self._known.clear()
            self._known[key] = self._fields(settings, resources)
        if (fields := self._known[key]) is None:
            return None
        return f'{first},"seconds":{seconds},"inputs":{last}', fields

    def _fields(self, settings: str, resources: str) -> dict[str, Any] | None:
        try:
            given = json.loads(f'{{"location":{settings}}}') | json.loads(
                f'{{"resources":{resources}}}'
            )
            if "type" in given or given.keys() & _LEAST.keys():
                return None
            checked = vars(self._check(given | _LEAST))
        except (ValueError, RecursionError, FieldError):
            return None
        return {name: value for name, value in checked.items() if name not in _LEAST}
