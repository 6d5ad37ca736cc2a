"""The quick way through an IKET trace: lifts records out of the text before JSON sees it.

Nearly all of a trace is long runs of four kinds of record, in the one spelling that `run-iket`
writes. Each run goes into a table of numbers and leaves a placeholder. Whatever is spelled another
way, or is cut in two by a chunk's end, stays in the text and is read as ordinary JSON.
"""

import re
import secrets
from collections.abc import Iterable

import numpy as np

from passblame_runner.traces.model import Table

# What is kept of each kind of record, in the order in which the patterns meet it.
COLUMNS = {
    "ranges": ("end", "payload_type", "payload", "name", "start", "place"),
    "markers": ("place", "name", "payload_type", "payload", "start"),
    "warpLifetimes": ("end", "place", "start"),
    "locationTable": ("x", "y", "z", "warp"),
}
_SPELLINGS = {
    "ranges": r'\{"endTs":(#),"internalEvents":\[\{"eventId":#,'
    r'(?:"payloadType":(#),"payloadVal":(1?#),|)"timestamp":#\},'
    r'\{"eventId":#,(?:"payloadType":#,"payloadVal":1?#,|)"timestamp":#\}\],'
    r'"rangeColor":#,"rangeId":#,"rangeNameIdx":(#),"rangeScope":#,"rangeType":#,'
    r'"startTs":(#),"warpLocIdxs":\[(#),#\]\}',
    "markers": r'\{"color":#,"locIdx":(#),"markerNameIdx":(#),'
    r'(?:"payloadType":(#),"payloadVal":(1?#),|)"timestamp":(#)\}',
    "warpLifetimes": r'\{"endTs":(#),"locIdx":(#),"startTs":(#)\}',
    "locationTable": r'\{"ctaId":\[(#),(#),(#)\],"gpcId":#,"smId":#,"tpcId":#,"warpId":(#)\}',
}
_PATTERNS = {
    kind: re.compile(spelling.replace("#", "[0-9]{1,19}").encode())
    for kind, spelling in _SPELLINGS.items()
}


class Runs:
    """The records that were lifted. A placeholder is `{key(kind): [first row, count]}`."""

    def __init__(self) -> None:
        self._token = secrets.token_hex(6)  # so that no file can hold a placeholder of its own
        self._blocks: dict[str, list[Table]] = {kind: [] for kind in COLUMNS}
        self._rows = dict.fromkeys(COLUMNS, 0)

    def key(self, kind: str) -> str:
        return kind[0] + self._token

    def lift(self, chunks: Iterable[bytes]) -> bytes:
        left = []
        for chunk in chunks:
            for kind in COLUMNS:
                chunk = self._lift(kind, chunk)
            left.append(chunk)
        return b"".join(left)

    def take(self, kind: str) -> Table:
        """Hands over a kind's records, with a row for each of its `COLUMNS`."""
        nothing = np.empty((len(COLUMNS[kind]), 0), np.uint64)
        return np.concatenate([nothing, *self._blocks.pop(kind)], axis=1)

    def _lift(self, kind: str, text: bytes) -> bytes:
        pieces = _PATTERNS[kind].split(text)
        stride = len(COLUMNS[kind]) + 1
        count = len(pieces) // stride
        if not count:
            return text
        block = np.empty((stride - 1, count), np.uint64)
        for at, name in enumerate(COLUMNS[kind]):
            column = pieces[at + 1 :: stride]
            if name.startswith("payload"):
                column = [digits or b"0" for digits in column]
            block[at] = np.fromstring(b" ".join(column), np.uint64, sep=" ")
        self._blocks[kind].append(block)

        between, key = pieces[::stride], self.key(kind).encode()
        ends = [at for at in range(1, count) if between[at] != b","]
        left, first = [between[0]], 0
        for end in [*ends, count]:
            left += b'{"%s":[%d,%d]}' % (key, self._rows[kind] + first, end - first), between[end]
            first = end
        self._rows[kind] += count
        return b"".join(left)
