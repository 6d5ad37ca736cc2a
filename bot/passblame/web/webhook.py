"""`POST /webhook`: verify, store, answer. The reconcile loop does the work."""

import asyncio
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa
from aiohttp import web

from passblame.github.events import (
    MAX_PAYLOAD_BYTES,
    BadPayload,
    Event,
    parse_event,
    signature_is_valid,
)
from passblame.service import intake
from passblame.service.context import Service, logger

# Bodies cannot be verified until they are whole, so those on their way share a budget.
MAX_BYTES_IN_FLIGHT = 8 * MAX_PAYLOAD_BYTES
READ_SECONDS = 30  # GitHub itself waits no longer
LARGE_BYTES = 256 << 10  # above this, hashing and parsing leave the event loop
MAX_DELIVERY_ID = 200

_ANSWERS = {
    "stored": 202,
    "repeated": 200,
    "ignored": 200,
    "malformed": 400,
    "unsigned": 401,
    "too-slow": 408,
    "too-large": 413,
    "unavailable": 503,
}


class _Refused(Exception):
    def __init__(self, result: str, why: str) -> None:
        self.result, self.why = result, why


class Listener:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._in_flight = 0
        self._waiting: list[tuple[str, Event, asyncio.Future[bool]]] = []
        self._storing: asyncio.Task[None] | None = None
        self._writer = ThreadPoolExecutor(1)  # its own, so that no download delays it

    async def handle(self, request: web.Request) -> web.Response:
        began = time.perf_counter()
        try:
            result = text = await self._take(request)
        except _Refused as refused:
            result, text = refused.result, refused.why
        self._service.metrics.webhooks.labels(result).inc()
        self._service.metrics.webhook_seconds.observe(time.perf_counter() - began)
        return web.Response(status=_ANSWERS[result], text=f"{text}\n")

    async def _take(self, request: web.Request) -> str:
        signature = request.headers.get("X-Hub-Signature-256")
        if not signature:
            raise _Refused("unsigned", "there is no X-Hub-Signature-256: give the webhook a secret")
        body = await self._read(request)
        name = request.headers.get("X-GitHub-Event", "")
        if len(body) > LARGE_BYTES:
            event = await asyncio.to_thread(self._open, name, body, signature)
        else:
            event = self._open(name, body, signature)
        if event is None or not intake.wanted(self._service, event):
            return "ignored"
        delivery = request.headers.get("X-GitHub-Delivery", "")
        if not 0 < len(delivery) <= MAX_DELIVERY_ID:
            delivery = hashlib.sha256(body).hexdigest()
        return "stored" if await self._store(delivery, event) else "repeated"

    async def _read(self, request: web.Request) -> bytes:
        too_large = _Refused("too-large", f"a payload may hold {MAX_PAYLOAD_BYTES >> 20} MiB")
        if (request.content_length or 0) > MAX_PAYLOAD_BYTES:
            raise too_large
        chunks, size = [], 0
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.content.iter_any():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._in_flight += len(chunk)
                    if size > MAX_PAYLOAD_BYTES:
                        raise too_large
                    if size > LARGE_BYTES and self._in_flight > MAX_BYTES_IN_FLIGHT:
                        raise _Refused("unavailable", "too many large payloads at once")
        except (TimeoutError, ConnectionError):
            raise _Refused("too-slow", "the payload did not arrive") from None
        finally:
            self._in_flight -= size
        return b"".join(chunks)

    def _open(self, name: str, body: bytes, signature: str) -> Event | None:
        if not signature_is_valid(self._service.settings.webhook_secret or "", body, signature):
            raise _Refused("unsigned", "the signature does not match PASSBLAME_WEBHOOK_SECRET")
        try:
            return parse_event(name, body)
        except BadPayload as error:
            raise _Refused("malformed", ascii(str(error))[1:-1]) from None

    async def _store(self, delivery: str, event: Event) -> bool:
        """Whether it was new. Those that come during one commit share the next."""
        stored: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((delivery, event, stored))
        if self._storing is None or self._storing.done():
            self._storing = asyncio.create_task(self._store_waiting())
        return await asyncio.shield(stored)

    async def _store_waiting(self) -> None:
        with self._service.right_of_way.taken():
            while self._waiting:
                batch, self._waiting = self._waiting, []
                await self._commit(batch)

    async def _commit(self, batch: list[tuple[str, Event, asyncio.Future[bool]]]) -> None:
        events = {delivery: event for delivery, event, _ in reversed(batch)}
        run = asyncio.get_running_loop().run_in_executor
        try:
            fresh = await run(self._writer, intake.store, self._service, events)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, sa.exc.OperationalError):
                for one in batch:  # one odd event must not cost the others
                    await self._commit([one])
                return
            logger.warning("could not store %d deliveries: %s", len(batch), error)
            for _, _, stored in batch:
                stored.set_exception(_Refused("unavailable", "the delivery could not be stored"))
            return
        for delivery, _, stored in batch:
            stored.set_result(delivery in fresh)
            fresh.discard(delivery)
