"""The viewer's server. It listens on loopback, has no route that takes a path, and answers only with its token."""

import html
import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mafia_workflow.errors import BadInput
from mafia_workflow.viewer.index import ALL_SEEING
from mafia_workflow.viewer.library import Library
from mafia_workflow.viewer.live import Live
from mafia_workflow.viewer.page import page

_MAX_BODY_BYTES = 2**17
_NEEDS_TOKEN = (
    "This viewer needs its token, which is new at each start. Open the whole address that `mafia view` printed."
)
_ERROR_PAGE = (
    '<!doctype html><meta name="viewport" content="width=device-width"><title>mafia-workflow</title>'
    '<p style="margin: 2em; font: 16px/1.5 system-ui">{}</p>'
)

Route = Callable[[dict[str, Any]], Any]


class Viewer(ThreadingHTTPServer):
    """Any user of the machine can reach its port, so every request must carry the token that `url` holds."""

    def __init__(self, library: Library, live: Live, port: int) -> None:
        self.live, self.page = live, page().encode()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise BadInput(f"--port {port}: {error.strerror}. Choose another, or 0 for any free one.") from None
        self.token = secrets.token_hex(24)
        self.url = f"http://127.0.0.1:{self.server_port}/?token={self.token}"
        self.tickets: list[str] = []
        self.one_at_a_time = threading.Lock()
        self.routes: dict[tuple[str, str], Route] = {
            ("GET", "/api/catalogue"): lambda _: library.catalogue() | live.on_offer(),
            ("GET", "/api/rows"): lambda given: library.rows(given["dataset"]),
            ("GET", "/api/game"): lambda given: library.game(given["dataset"], int(given["place"])),
            ("GET", "/api/search"): lambda given: library.search(
                given["dataset"], given["text"], given.get("seat", ALL_SEEING)
            ),
            ("GET", "/api/report"): lambda given: library.reports[int(given["place"])][1](),
            ("GET", "/api/live"): lambda _: live.state(),
            ("POST", "/api/live/start"): live.start,
            ("POST", "/api/live/move"): live.move,
            ("GET", "/api/live/trace"): lambda given: live.trace(given.get("id")),
            ("POST", "/api/live/stop"): lambda given: live.abandon(given.get("id")),
            ("POST", "/api/live/keep"): lambda given: {"id": live.keep(library.add_game, given.get("id"))},
        }

    def url_for_one_visit(self) -> str:
        """An address that leads to `url` once. It is for a browser's command line, which other users can read."""
        ticket = secrets.token_hex(24)
        self.tickets.append(ticket)
        return f"http://127.0.0.1:{self.server_port}/?ticket={ticket}"

    def server_close(self) -> None:
        self.live.close()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 30

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        route = self.server.routes.get((self.command, url.path))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        if not self._is_from_our_page(is_api=url.path != "/"):
            self._fail(HTTPStatus.FORBIDDEN, "Only this viewer's own page, on 127.0.0.1 or localhost, is answered.")
        elif query.get("ticket") in self.server.tickets:
            self.server.tickets.remove(query["ticket"])
            self._send(HTTPStatus.SEE_OTHER, b"", location=self.server.url)
        elif not secrets.compare_digest(query.get("token", "").encode(), self.server.token.encode()):
            self._fail(HTTPStatus.FORBIDDEN, _NEEDS_TOKEN)
        elif (self.command, url.path) == ("GET", "/"):
            self._send(HTTPStatus.OK, self.server.page, "text/html")
        elif route is None:
            self._fail(HTTPStatus.NOT_FOUND, "There is no such route.")
        else:
            self._answer(route, query)

    do_POST = do_GET

    def _is_from_our_page(self, is_api: bool) -> bool:
        """Another site can point its own name at loopback, or send a request from the user's browser."""
        host = self.headers.get("Host", "")
        # Any port, so that a tunnel may use another.
        return (
            (host.rpartition(":")[0] or host) in ("127.0.0.1", "localhost")
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and not (is_api and self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"))
        )

    def _answer(self, route: Route, query: dict[str, str]) -> None:
        try:
            given = self._body() if self.command == "POST" else query
            with self.server.one_at_a_time:
                result = route(given)
        except BadInput as error:
            self._fail(HTTPStatus.BAD_REQUEST, str(error))
        except (LookupError, ValueError):
            self._fail(HTTPStatus.NOT_FOUND, "There is no such dataset, game or report.")
        else:
            self._send(HTTPStatus.OK, json.dumps(result).encode())

    def _body(self) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            size = int(self.headers.get("Content-Length", ""))
            if self.headers.get_content_type() == "application/json" and 0 < size <= _MAX_BODY_BYTES:
                body = json.loads(self.rfile.read(size))
                if isinstance(body, dict):
                    return body
        raise BadInput(f"The body must be a JSON object of at most {_MAX_BODY_BYTES} bytes.")

    def _fail(self, status: HTTPStatus, message: str) -> None:
        if urlsplit(self.path).path.startswith("/api/"):
            self._send(status, json.dumps({"error": message}).encode())
        else:
            self._send(status, _ERROR_PAGE.format(html.escape(message)).encode(), "text/html")

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "application/json", location: str = "") -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("X-Frame-Options", "DENY")
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The page polls, so a line for each request would bury the terminal."""
