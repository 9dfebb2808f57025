"""One request to an endpoint, through the openai client. That client retries it, with backoff."""

import asyncio
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from mafia_workflow.config.keys import key_variable
from mafia_workflow.config.schema import Hosted
from mafia_workflow.engines.endpoint.retrying import Transient, is_transient, on_retry
from mafia_workflow.errors import BadInput, Outage

_MOST_BODY_BYTES = 16 * 2**20
# The openai client adds others from OPENAI_* variables, whatever the host. Those may be secrets too.
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
# The client reads this one back, to know that we stream the body.
_CLIENTS_HEADER = "x-stainless-raw-response"


@dataclass(frozen=True)
class Response:
    status: int
    # With no echo of the key in it.
    body: str
    retry_after: str = ""

    @property
    def message(self) -> str:
        return printable(self.body)


class Connection:
    """The openai client for one address. It sends that address's key, and no other secret."""

    def __init__(self, base_url: str, hosted: Hosted) -> None:
        self._base_url = base_url
        self._url = urlsplit(base_url)
        self._hosted = hosted
        self.key_variable = key_variable(hosted, base_url)
        self._key = os.environ.get(self.key_variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadInput(f"The key in ${self.key_variable} has characters that cannot be sent in a header.")
        self._client: openai.AsyncOpenAI | None = None

    async def close(self) -> None:
        """Close the connections, which belong to one event loop. The next request opens new ones."""
        if self._client is not None:
            await self._client.close()
        self._client = None

    async def post(self, fields: dict[str, Any]) -> Response:
        """Ask for a chat completion. Raises `Transient` if no whole response came."""
        self._client = self._client or self._open()
        completions = self._client.chat.completions.with_streaming_response
        try:
            # All fields go as `extra_body`, since each server has some of its own.
            async with completions.create(model=fields["model"], messages=[], extra_body=fields) as response:
                return Response(response.status_code, await self._read(response))
        except openai.APIStatusError as error:
            return self._response_of(error.response)
        except openai.APITimeoutError:
            raise Transient("timed out.") from None
        except openai.APIConnectionError as error:
            raise Transient("is unreachable.", was_reached=type(error.__cause__).__name__ != "ConnectError") from None

    def _open(self) -> openai.AsyncOpenAI:
        hooks: dict[str, list[Any]] = {"request": [self._set_headers], "response": [self._tell_of_trouble]}
        return openai.AsyncOpenAI(
            api_key="none",  # Without one, the client would take OPENAI_API_KEY. `_set_headers` puts in the right one.
            base_url=self._url._replace(query="").geturl(),
            default_query=dict(parse_qsl(self._url.query)),
            timeout=self._hosted.timeout_seconds,
            max_retries=self._hosted.retries,
            http_client=openai.DefaultAsyncHttpxClient(event_hooks=hooks),
        )

    async def _set_headers(self, request: Any) -> None:
        """Leave only plain headers and the key on a request. One that was redirected elsewhere gets no key."""
        for name in request.headers.keys() - _PLAIN_HEADERS - {_CLIENTS_HEADER}:
            del request.headers[name]
        assert self._client is not None
        own = self._client.base_url
        is_own_host = (request.url.scheme, request.url.netloc) == (own.scheme, own.netloc)
        key = self._key if is_own_host else ""
        if key and "api-version" in self._url.query:  # Azure takes a bearer token for a login, and a key here.
            request.headers["api-key"] = key
        else:
            request.headers["Authorization"] = f"Bearer {key or 'none'}"

    async def _tell_of_trouble(self, response: Any) -> None:
        """Tell whoever waits for the game that the client is about to try again."""
        if self._hosted.retries and is_transient(response.status_code):
            await response.aread()
            on_retry.get()(f"{self._base_url} answered {response.status_code}: {self._response_of(response).message}")

    def _response_of(self, refusal: Any) -> Response:
        return Response(refusal.status_code, self._without_key(refusal.text), refusal.headers.get("Retry-After", ""))

    async def _read(self, response: openai.AsyncAPIResponse[Any]) -> str:
        """Read a body within limits of time and size. The client's own time limit starts again with each byte."""
        body = bytearray()
        try:
            async with asyncio.timeout(self._hosted.timeout_seconds):
                async for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MOST_BODY_BYTES:
                        break
        except TimeoutError:
            raise Transient("timed out.", was_retried=False) from None
        except Exception:  # Its type is the HTTP library's, which differs between releases of the client.
            raise Transient("broke off its answer.", was_retried=False) from None
        if len(body) > _MOST_BODY_BYTES:
            raise Outage(f"{self._base_url} answered with more than {_MOST_BODY_BYTES // 2**20} MiB.")
        return self._without_key(body.decode("utf-8", errors="replace"))

    def _without_key(self, text: str) -> str:
        # A placeholder such as "x" is no secret, and blanking it would damage replies.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def printable(text: str) -> str:
    """The text as one short line with no escape codes, for a terminal."""
    words = "".join(character if character.isprintable() else " " for character in text[:2000])
    return " ".join(words.split())[:400]
