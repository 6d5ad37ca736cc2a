"""Most of a launch's line recurs on other lines, and is parsed and checked only once."""

import json
import re
from typing import Any

from passblame_runner.decode import Check
from passblame_runner.records import Launch

_PLAIN = r'"([^"\\\x00-\x1f]*)"'  # text that JSON spells as it is
_FIRST = re.compile(
    rf'\{{"type":"launch","test":{_PLAIN},"kernel":{_PLAIN},"ordinal":(0|[1-9][0-9]{{0,8}}),'
)
_SECONDS = re.compile(r'((?:0|[1-9][0-9]{0,8})\.[0-9]+),"resources":')
_LAST = re.compile(rf'(?:null|{_PLAIN}),"stages":\[\](?:,"body":(?:null|{_PLAIN}))?(,".*)?\}}')
_OWN = {"type", "test", "kernel", "ordinal", "seconds", "inputs", "stages", "body"}
_LEAST = {"test": "", "kernel": "", "ordinal": 0, "verdict": "agrees"}
_LONGEST = 4000
_MOST = 20_000

Fields = dict[str, Any]


class Recurring:
    def __init__(self, check_launch: Check) -> None:
        self._check = check_launch
        self._known: dict[object, Fields | None] = {}
        self._strings: dict[str | None, str | None] = {}

    def launch(self, line: str) -> Launch | None:
        """None unless the line is sound and laid out as the runner writes it."""
        if len(line) > _LONGEST or not (first := _FIRST.match(line)):
            return None
        # A cut inside a text or an object leaves parts that are not JSON.
        shapes, _, rest = line[first.end() :].partition(',"location":')
        settings, _, rest = rest.partition(',"seconds":')
        if not (seconds := _SECONDS.match(rest)):
            return None
        resources, _, rest = rest[seconds.end() :].partition(',"inputs":')
        if not (last := _LAST.fullmatch(rest)):
            return None
        known, build = self._known, (settings, resources, last[3])
        call = known.get(shapes) or self._learn(shapes, shapes)
        built = known.get(build) or self._learn(
            build, f'"location":{settings}', f'"resources":{resources}', (last[3] or "")[1:]
        )
        if call is None or built is None or "verdict" not in call:
            return None
        share = self._strings.setdefault
        test, kernel, ordinal = first.groups()
        launch = object.__new__(Launch)  # as the decoder does, and for its reason
        launch.__dict__.update(
            call | built,
            test=share(test, test),
            kernel=share(kernel, kernel),
            ordinal=int(ordinal),
            seconds=float(seconds[1]),
            inputs=share(last[1], last[1]),
            body=share(last[2], last[2]),
        )
        return launch

    def _learn(self, key: object, *parts: str) -> Fields | None:
        if key not in self._known:
            if len(self._known) == _MOST:
                self._known.clear()
            self._known[key] = self._fields(parts)
        return self._known[key]

    def _fields(self, parts: tuple[str, ...]) -> Fields | None:
        try:
            given = {k: v for part in parts for k, v in json.loads(f"{{{part}}}").items()}
            if given.keys() & _OWN:
                return None
            checked = vars(self._check(_LEAST | given))
        except (ValueError, RecursionError):
            return None
        return {name: value for name, value in checked.items() if name in given}
