"""Replies kept with their ETags: GitHub does not count a request that finds no change."""

import threading
import zlib


class KeptReplies:
    def __init__(self, max_bytes: int = 16 << 20) -> None:  # packed, several thousand replies
        self._room = max_bytes
        self._kept: dict[str, tuple[dict[str, str], bytes]] = {}  # the last used comes last
        self._lock = threading.Lock()

    def get(self, key: str) -> tuple[dict[str, str], str] | None:
        with self._lock:
            if key not in self._kept:
                return None
            headers, packed = self._kept[key] = self._kept.pop(key)
        return headers, zlib.decompress(packed).decode()

    def put(self, key: str, headers: dict[str, str], text: str) -> None:
        packed = zlib.compress(text.encode(), 1)
        with self._lock:
            self._room += len(self._kept.pop(key, ({}, b""))[1]) - len(packed)
            self._kept[key] = {n: v for n, v in headers.items() if n in ("etag", "link")}, packed
            while self._room < 0:
                self._room += len(self._kept.pop(next(iter(self._kept)))[1])
