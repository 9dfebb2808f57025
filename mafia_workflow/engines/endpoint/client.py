"""The calls to an endpoint, and what each refusal means."""

import asyncio
import json
import logging
import os
import re
from typing import Any
from urllib.parse import urlsplit

import httpx

from mafia_workflow.config.schema import Hosted, Sampling
from mafia_workflow.engines.chat import Completion, Query, TooLong
from mafia_workflow.engines.endpoint.replies import ServerFailed, completion_of, is_too_long
from mafia_workflow.engines.endpoint.retrying import Transient, with_retries
from mafia_workflow.errors import BadInput, Outage, RunFailed

log = logging.getLogger(__name__)

# We do not have the server's tokenizer. English runs at about four bytes a token and Chinese at three.
_BYTES_PER_TOKEN = 3
# No text runs at more than this, so a server that counts fewer tokens has not read it all.
_MOST_BYTES_PER_TOKEN = 6
# No server's context is smaller. A count below this is a placeholder, or leaves out what was cached.
_SMALLEST_CONTEXT = 256
_MOST_BODY_BYTES = 16 * 2**20
# Some servers refuse a chat that holds an empty message.
_EMPTY_REPLY = "…"
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|key limit exceeded|code\W{1,4}402\b", re.IGNORECASE)
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key", re.IGNORECASE)
_MODERATION = re.compile(r"moderat|flagged|content[ _-](policy|filter|management)|safety|inappropriate", re.IGNORECASE)
_CUTS = ("top_p", "top_k")
_THINKING = ("chat_template_kwargs", "enable_thinking", "reasoning_effort")


class Endpoint:
    """A field that the server refuses by name is left out from then on, with a notice."""

    def __init__(self, model: str, base_url: str, sampling: Sampling, hosted: Hosted) -> None:
        self.model, self.base_url, self.sampling, self.hosted = model, base_url, sampling, hosted
        self._variable = hosted.key_variable(urlsplit(base_url).hostname or "")
        self._key = os.environ.get(self._variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadInput(f"The key in ${self._variable} has characters that cannot be sent in a header.")
        self._refused: set[str] = set()
        self._notices: set[str] = set()
        self._has_answered = False
        self._client: httpx.AsyncClient | None = None
        self._slots = asyncio.Semaphore(hosted.concurrency)

    async def close(self) -> None:
        """Connections belong to one event loop. The next call opens new ones."""
        if self._client is not None:
            await self._client.aclose()
        self._client, self._slots = None, asyncio.Semaphore(self.hosted.concurrency)

    async def complete(self, query: Query) -> Completion:
        sampling = self.sampling
        size = sum(len(message["content"].encode()) for message in query.messages)
        if sampling.context_tokens and size // _BYTES_PER_TOKEN + sampling.max_reply_tokens > sampling.context_tokens:
            raise TooLong
        async with self._slots:
            completion = await with_retries(lambda: self._call(query), self.base_url, self.hosted)
        self._has_answered = True
        if _was_cut(completion, size, query.previous):
            self._notice("cuts long prompts without saying so. Histories are shortened to fit. Give it more context.")
            raise TooLong
        if completion.reasoning and not completion.text.strip():
            self._notice(
                "sent reasoning and no answer. Raise max_reply_tokens, set thinking to false, "
                "or check the server's reasoning parser."
            )
        elif completion.reasoning and sampling.thinking is False:
            self._notice("reasons although model.thinking is false. Give its own switch in hosted.extra_body.")
        return completion

    async def _call(self, query: Query) -> Completion:
        own_fields = self._fields(query)
        response, body = await self._post(own_fields | self.hosted.extra_body)
        if not response.is_success:
            refusal = self._refusal(response, _printable(body), own_fields)
            if refusal:
                raise refusal
            return await self._call(query)
        try:
            return completion_of(json.loads(body))
        except ServerFailed as failure:
            message = _printable(str(failure))
            if _NO_CREDIT.search(message):
                raise self._no_credit(message) from None
            raise Transient(f"answered with {message}.") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Transient(f"answered with something that is not a chat completion: {_printable(body)}") from None

    def _fields(self, query: Query) -> dict[str, Any]:
        sampling = self.sampling
        messages = [
            each | {"content": each["content"] if each["content"].strip() else _EMPTY_REPLY} for each in query.messages
        ]
        fields: dict[str, Any] = {"model": self.model, "messages": messages}
        fields |= {"temperature": sampling.temperature, "seed": query.seed % 2**31}
        fields["max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"] = sampling.max_reply_tokens
        fields |= sampling.model_dump(include=set(_CUTS), exclude_none=True)
        if sampling.thinking is not None:
            # vLLM reads the first, DashScope the second, and Ollama and OpenAI the third.
            switches = (
                {"enable_thinking": sampling.thinking},
                sampling.thinking,
                "medium" if sampling.thinking else "none",
            )
            fields |= dict(zip(_THINKING, switches, strict=True))
        return {name: value for name, value in fields.items() if name not in self._refused}

    async def _post(self, fields: dict[str, Any]) -> tuple[httpx.Response, str]:
        """With the body as text, and no echo of the key in it."""
        self._client = self._client or httpx.AsyncClient(
            headers={"Authorization": f"Bearer {self._key or 'none'}"},
            limits=httpx.Limits(max_connections=None),
            timeout=None,
            follow_redirects=True,
        )
        url, body = f"{self.base_url.rstrip('/')}/chat/completions", bytearray()
        try:
            async with (
                asyncio.timeout(self.hosted.timeout_seconds),
                self._client.stream("POST", url, json=fields) as got,
            ):
                async for chunk in got.aiter_bytes():
                    body += chunk
                    if len(body) > _MOST_BODY_BYTES:
                        raise Outage(f"{self.base_url} answered with more than {_MOST_BODY_BYTES // 2**20} MiB.")
        except TimeoutError:
            raise Transient("timed out.") from None
        except httpx.RequestError as error:
            raise Transient("is unreachable.", was_reached=not isinstance(error, httpx.ConnectError)) from None
        text = body.decode("utf-8", errors="replace")
        # A placeholder such as "x" is no secret, and blanking it would damage replies.
        return got, text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _refusal(self, response: httpx.Response, message: str, own_fields: dict[str, Any]) -> Exception | None:
        """None if the call can be made again without the fields that were refused."""
        status = response.status_code
        if status == 402 or _NO_CREDIT.search(message):
            return self._no_credit(message)
        if status < 500 and _BAD_KEY.search(message):
            return self._bad_key(message)
        if status in (400, 413, 422):
            return TooLong() if is_too_long(message) else self._bad_request(status, message, own_fields)
        if status == 403 and (self._has_answered or _MODERATION.search(message)):
            return Outage(f"{self.base_url} would not answer one prompt: {message}")
        if status in (401, 403):
            return self._bad_key(message)
        if status in (404, 405):
            return BadInput(f"{self.base_url} does not serve the model '{self.model}': {message}")
        if status in (408, 409, 429) or status >= 500:
            return Transient(f"answered {status}: {message}", response.headers.get("Retry-After", ""))
        return Outage(f"{self.base_url} answered {status}: {message}")

    def _no_credit(self, message: str) -> RunFailed:
        return RunFailed(f"{self.base_url} has no credit left for this key: {message}")

    def _bad_key(self, message: str) -> BadInput:
        source = f"${self._variable}" if self._variable else "a variable named under hosted.api_key_env"
        return BadInput(f"{self.base_url} wants a valid key in {source}: {message}")

    def _bad_request(self, status: int, message: str, own_fields: dict[str, Any]) -> Exception | None:
        def named(names: Any) -> set[str]:
            return {name for name in names if re.search(rf"\b{re.escape(name)}\b", message, re.IGNORECASE)}

        extra = self.hosted.extra_body
        refused = named(own_fields.keys() & {"temperature", "seed", *_CUTS, *_THINKING} - extra.keys())
        if "max_tokens" in own_fields and "max_completion_tokens" in message:
            refused.add("max_tokens")
        if not refused:
            if named(extra):
                return BadInput(f"{self.base_url} refuses hosted.extra_body: {message}")
            return Outage(f"{self.base_url} answered {status}: {message}")
        self._refused |= refused
        for name in sorted(refused & {"temperature", *_CUTS}):
            self._notice(f"refuses `{name}`, so model.{name} has no effect there.")
        if self._refused >= set(_THINKING):
            self._notice("takes no switch for thinking that we know, so model.thinking has no effect there.")
        return None

    def _notice(self, words: str) -> None:
        if words not in self._notices:
            self._notices.add(words)
            log.warning("%s %s", self.base_url, words)


def _was_cut(completion: Completion, prompt_bytes: int, previous: Completion | None) -> bool:
    """Ollama drops the start of a long prompt. Its count of tokens then stops growing with the chat."""
    counted = completion.prompt_tokens
    has_not_grown = previous is not None and counted <= previous.prompt_tokens
    return counted >= _SMALLEST_CONTEXT and (has_not_grown or counted * _MOST_BYTES_PER_TOKEN < prompt_bytes)


def _printable(text: str) -> str:
    """One short line with no escape codes, for a terminal."""
    words = "".join(character if character.isprintable() else " " for character in text[:2000])
    return " ".join(words.split())[:400]
