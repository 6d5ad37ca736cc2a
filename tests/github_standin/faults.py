"""What goes wrong with requests: by chance from a seed, or on cue."""

import random
import re
from dataclasses import dataclass, field


@dataclass
class Faults:
    """Each rate is the share of API requests that meet that fault."""

    seed: int = 0
    errors: float = 0.0  # a 5xx, with nothing written
    rate_limits: float = 0.0
    lost_replies: float = 0.0  # the write happens; then a 502, or the connection drops
    retry_after: int = 1  # seconds that a rate limit lasts
    injected: list = field(default_factory=list)

    def __post_init__(self):
        self._random = random.Random(self.seed)
        self._cues = []

    def next(self, verb, path_pattern, fault, times=1):
        """`fault` is a status, `lost`, `lost-502`, `rate-limit`, `quota` or `secondary`."""
        self._cues += [(verb, path_pattern, fault)] * times

    def clear(self):
        self._cues = []

    def draw(self, verb, path):
        fault = self._cued(verb, path) or self._by_chance()
        if fault:
            self.injected.append((verb, path, fault))
        return fault

    def _cued(self, verb, path):
        for cue in self._cues:
            if cue[0] == verb and re.search(cue[1], path):
                self._cues.remove(cue)
                return cue[2]
        return None

    def _by_chance(self):
        kinds = [(500, 502, 503), ("rate-limit", "quota"), ("lost", "lost-502"), (None,)]
        rates = [self.errors, self.rate_limits, self.lost_replies]
        (kind,) = self._random.choices(kinds, [*rates, 1 - sum(rates)])
        return self._random.choice(kind)
