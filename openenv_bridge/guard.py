"""The checks that OpenEnv's server leaves out, as ASGI middleware in front of it."""

import asyncio
import ipaddress
import json
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# OpenEnv's other routes could open games that no connection holds, and so would never give back.
_ROUTES = {"http": ("/health", "/schema", "/metadata", "/openapi.json"), "websocket": ("/ws",)}
_MESSAGES = ("reset", "step", "state", "close")
_MAX_DEPTH = 16


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, idle_seconds: float) -> None:
        self.app, self.token, self.idle_seconds = app, token, idle_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif refusal := self._refusal(scope):
            await PlainTextResponse(refusal[1], refusal[0])(scope, receive, send)
        elif scope["type"] == "websocket":
            send = _while_connected(send)
            await self.app(scope, lambda: self._next_message(receive, send), send)
        else:
            await self.app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return 403, "Pages from other origins may not use this server."
        if self.token is None:
            # A page could otherwise reach us under its own name, by pointing that name at loopback.
            if not _names_loopback(host):
                return 403, "Without a token, this server answers only to a loopback name."
        elif scope["path"] != "/health":
            given = headers.get("authorization", "").encode()
            if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
                return 401, "Send the server's token as `Authorization: Bearer TOKEN`."
        if scope["path"] not in _ROUTES[scope["type"]]:
            return 404, "A game lives on one WebSocket, at /ws."
        return None

    async def _next_message(self, receive: Receive, send: Send) -> Message:
        """OpenEnv drops a connection, and its game, on a message that it cannot parse. We answer those."""
        while True:
            try:
                message = await asyncio.wait_for(receive(), self.idle_seconds)
            except TimeoutError:
                await send({"type": "websocket.close", "code": 1001, "reason": "idle for too long"})
                return {"type": "websocket.disconnect", "code": 1001}
            if message["type"] != "websocket.receive":
                return message
            try:
                return {"type": "websocket.receive", "text": _tidied(message.get("text"))}
            except (ValueError, RecursionError) as error:
                problem = {"type": "error", "data": {"message": f"Invalid message: {error}", "code": "INVALID_JSON"}}
                await send({"type": "websocket.send", "text": json.dumps(problem)})


def _while_connected(send: Send) -> Send:
    """A client may drop at any moment. What was meant for it is then thrown away, and is no error."""

    async def send_or_drop(message: Message) -> None:
        with suppress(OSError, RuntimeError):
            await send(message)

    return send_or_drop


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _tidied(text: str | None) -> str:
    data = json.loads(text or "null")
    if not isinstance(data, dict) or data.get("type") not in _MESSAGES:
        raise ValueError(f"send a JSON object, as text, whose type is one of: {', '.join(_MESSAGES)}.")
    if _depth(data) > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep.")
    # A lone surrogate could not be encoded in the reply.
    return json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
