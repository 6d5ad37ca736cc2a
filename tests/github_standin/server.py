"""HTTP: the API with git on one port, and the artifact store on another."""

import contextlib
import gzip
import hashlib
import json
import re
import socket
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from tests.github_standin import access, actions, checks, issues, repos, schemas  # noqa: F401
from tests.github_standin.routing import ROUTES, Call, Failure

_GIT_PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack)")


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, hub, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.hub, self.connections = hub, set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose; the stand-in's own errors are kept by the handler."""

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in [*self.connections]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", headers=None, content_type="application/json"):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class BlobHandler(Handler):
    def do_GET(self):
        name, _, id = urlsplit(self.path).path[1:].rpartition("/")
        if "Authorization" in self.headers:
            self.reply(403, b"AuthenticationFailed", content_type="text/plain")
        else:
            data = self.server.hub.repos[name].artifacts[int(id)].data
            self.reply(200, data, content_type="application/zip")


class ApiHandler(Handler):
    def serve(self):
        hub, address = self.server.hub, urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # the client died while it was writing
            self.close_connection = True
        elif git := _GIT_PATH.fullmatch(address.path):
            self.serve_git(hub, hub.repos.get(git[1]), body)
        else:
            path = unquote(address.path).removeprefix("/api/v3")
            self.serve_api(hub, path, dict(parse_qsl(address.query)), body)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def serve_api(self, hub, path, query, body):
        with hub.lock:
            hub.requests.append((self.command, path))
            fault = hub.faults.draw(self.command, path)
            try:
                _refuse(fault, hub.faults.retry_after)
                status, data, headers = self.answer(hub, path, query, json.loads(body or "{}"))
            except Failure as failure:
                status, headers = failure.status, failure.headers
                data = {"message": failure.message} if failure.message else None
            except Exception:
                hub.errors.append(f"{self.command} {path}\n{traceback.format_exc()}")
                status, data, headers = 500, {"message": "the stand-in failed"}, {}
            text = b"" if data is None else json.dumps(data).encode()
            if (self.command, status) == ("GET", 200):
                # As on GitHub, a new token gives new tags, and a tag says nothing of other pages.
                tag = hashlib.sha256(self.headers["Authorization"].encode() + text).hexdigest()
                headers["ETag"] = f'W/"{tag}"'
                if self.headers["If-None-Match"] == headers["ETag"]:
                    status, text, headers = 304, b"", {"ETag": headers["ETag"]}
            if status != 304:
                hub.counted.append((self.command, path))
        if hub.before_reply:
            hub.before_reply(self.command, path)
        if fault == "lost":
            self.close_connection = True
        elif fault == "lost-502":
            self.reply(502, b"<html>Bad Gateway</html>", content_type="text/html")
        else:
            self.reply(status, text, headers)

    def answer(self, hub, path, query, body):
        caller = access.identify(hub, self.headers["Authorization"])
        path = _by_name(hub, self.command, path, urlsplit(self.path).query)
        for route in ROUTES:
            if route.verb == self.command and (match := route.pattern.fullmatch(path)):
                break
        else:
            raise AssertionError("the stand-in has no such route")
        call, arguments = Call(hub, caller, path, query, body), match.groupdict()
        if name := arguments.pop("repo", None):
            named = (repo for repo in hub.repos.values() if repo.name.lower() == name.lower())
            if not (repo := next(named, None)):
                raise Failure(404, "Not Found")
            call.repo = repo
        access.authorize(call, route)
        data = route.handler(call, **arguments)
        if hub.validate and route.schema:
            is_file = isinstance(data, dict) and "encoding" in data
            schemas.check_reply("ContentFile" if is_file else route.schema, data)
        if route.key:
            data = {"total_count": call.total, route.key: data}
        return route.status, data, call.headers

    def serve_git(self, hub, repo, body):
        authorization = self.headers["Authorization"]
        try:
            if repo is None:
                raise Failure(404)
            if repo.private or authorization:
                caller = access.identify(hub, authorization)
                if repo.private and not (caller.sees(repo) and caller.may("contents", False)):
                    raise Failure(404)
        except Failure as failure:
            self.reply(failure.status, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
            return
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        asks = self.command == "POST"
        reply = repo.git.upload_pack(self.headers.get("Git-Protocol", ""), body if asks else None)
        kind = "result" if asks else "advertisement"
        self.reply(200, reply, content_type=f"application/x-git-upload-pack-{kind}")


def _by_name(hub, verb, path, query):
    """A repository's old name redirects to its id, and its id stands for its name."""
    if (named := re.fullmatch(r"/repos/([^/]+/[^/]+)(.*)", path)) and named[1] in hub.moved:
        location = f"{hub.moved[named[1]]}{quote(named[2])}?{query}".removesuffix("?")
        raise Failure(301 if verb == "GET" else 307, "Moved Permanently", {"Location": location})
    if numbered := re.fullmatch(r"/repositories/(\d+)(.*)", path):
        (repo,) = [repo for repo in hub.repos.values() if repo.id == int(numbered[1])]
        return f"/repos/{repo.name}{numbered[2]}"
    return path


def _refuse(fault, seconds):
    secondary = "You have exceeded a secondary rate limit."
    if isinstance(fault, int):
        raise Failure(fault, "Server Error" if fault >= 500 else "Refused")
    if fault == "rate-limit":
        raise Failure(429, secondary, {"Retry-After": seconds})
    if fault == "secondary":
        raise Failure(403, secondary)
    if fault == "quota":
        reset = {"X-RateLimit-Reset": int(time.time()) + seconds, "X-RateLimit-Limit": 5000}
        raise Failure(403, "API rate limit exceeded", {"X-RateLimit-Remaining": 0, **reset})
