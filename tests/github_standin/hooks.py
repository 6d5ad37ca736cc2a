"""Signed webhook deliveries. As on GitHub, one that fails is not sent again."""

import hashlib
import hmac
import http.client
import json
import queue
import threading
import uuid
from dataclasses import dataclass, field
from urllib.parse import urlencode, urlsplit


@dataclass
class Delivery:
    hooks: "Hooks" = field(repr=False)
    event: str
    payload: dict = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))
    statuses: list = field(default_factory=list)  # of each attempt; None when nobody answered

    def request(self, secret=None, form=False):
        """The headers and the body."""
        text = json.dumps(self.payload)
        body = (urlencode({"payload": text}) if form else text).encode()
        digest = hmac.new((secret or self.hooks.secret).encode(), body, hashlib.sha256)
        return {
            "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": self.guid,
            "X-Hub-Signature-256": f"sha256={digest.hexdigest()}",
        }, body

    def send(self, url=None, secret=None, form=False):
        """Returns the status. Sending it again is a redelivery, with the same GUID."""
        address = urlsplit(url or self.hooks.url)
        assert address.hostname == "127.0.0.1", "the stand-in speaks only to loopback"
        headers, body = self.request(secret, form)
        connection = http.client.HTTPConnection(address.netloc, timeout=10)
        try:
            connection.request("POST", address.path, body, headers)
            status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            status = None
        finally:
            connection.close()
        self.statuses.append(status)
        return status


class Hooks:
    """Sends each event to `url`, in order. With no `url`, or with `hold`, they wait for `take`."""

    def __init__(self):
        self.secret = "stand-in-webhook-secret"
        self.url = None
        self.hold = False
        self.log = []
        self._held = queue.SimpleQueue()
        self._outbox = queue.Queue()
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()

    def emit(self, event, payload):
        delivery = Delivery(self, event, payload)
        self.log.append(delivery)
        (self._held if self.hold or not self.url else self._outbox).put(delivery)
        return delivery

    def take(self):
        """The deliveries that wait, for the test to send, drop, double or reorder."""
        return [self._held.get() for _ in range(self._held.qsize())]

    def last(self, event):
        return next(delivery for delivery in reversed(self.log) if delivery.event == event)

    def flush(self):
        self._outbox.join()

    def close(self):
        self._outbox.put(None)
        self._sender.join()

    def _send_all(self):
        while delivery := self._outbox.get():
            try:
                if self.url:
                    delivery.send()
            finally:
                self._outbox.task_done()
        self._outbox.task_done()
