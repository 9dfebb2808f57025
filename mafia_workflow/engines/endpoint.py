"""A model behind an OpenAI-compatible endpoint."""

import asyncio
import json
import os
import re
from typing import Any
from urllib.parse import urlsplit

import openai

from mafia_workflow.config.schema import Hosted, Sampling
from mafia_workflow.engines.chat import Completion, Query, TooLong
from mafia_workflow.errors import BadInput, Outage

# We do not have the server's tokenizer. English runs at about four bytes a token and Chinese at three.
_BYTES_PER_TOKEN = 3
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too (long|many tokens)|max_model_len", re.IGNORECASE)
_OPTIONAL = {"seed": r"\bseed\b", "max_tokens": "max_completion_tokens"}


class Endpoint:
    def __init__(self, model: str, base_url: str, sampling: Sampling, hosted: Hosted) -> None:
        self.model, self.base_url, self.sampling, self.hosted = model, base_url, sampling, hosted
        self._variable = hosted.key_variable(urlsplit(base_url).hostname or "")
        self._key = os.environ.get(self._variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadInput(f"The key in ${self._variable} has characters that cannot be sent in a header.")
        self._refused: set[str] = set()
        self._client: openai.AsyncOpenAI | None = None
        self._slots = asyncio.Semaphore(hosted.concurrency)

    async def close(self) -> None:
        """Connections belong to one event loop. The next call opens new ones."""
        if self._client is not None:
            await self._client.close()
        self._client, self._slots = None, asyncio.Semaphore(self.hosted.concurrency)

    async def complete(self, query: Query) -> Completion:
        sampling = self.sampling
        size = sum(len(message["content"].encode()) for message in query.messages) // _BYTES_PER_TOKEN
        if sampling.context_tokens and size + sampling.max_reply_tokens > sampling.context_tokens:
            raise TooLong
        try:
            async with self._slots:
                body = await self._post(query)
            return completion_of(json.loads(self._scrubbed(body.decode("utf-8", errors="replace"))))
        except openai.APIStatusError as error:
            raise self._refusal(
                error.status_code, " ".join(self._scrubbed(error.response.text).split())[:400]
            ) from None
        except (openai.APIError, TimeoutError) as error:
            cause = "timed out" if isinstance(error, openai.APITimeoutError | TimeoutError) else "is unreachable"
            raise Outage(f"{self.base_url} {cause}.") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Outage(f"{self.base_url} answered with something that is not a chat completion.") from None

    async def _post(self, query: Query) -> bytes:
        hosted, sampling = self.hosted, self.sampling
        # The client backs off between its retries and honours Retry-After.
        self._client = self._client or openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self._key or "none",
            timeout=hosted.timeout_seconds,
            max_retries=hosted.retries,
        )
        options: dict[str, Any] = {"model": self.model, "messages": query.messages, "temperature": sampling.temperature}
        options["max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"] = sampling.max_reply_tokens
        if "seed" not in self._refused:
            options["seed"] = query.seed % 2**31
        if sampling.thinking is not None:
            options["extra_body"] = {"chat_template_kwargs": {"enable_thinking": sampling.thinking}}
        try:
            # The client's time-out restarts with each byte. This one ends a reply that trickles.
            async with asyncio.timeout((hosted.timeout_seconds + 60) * (hosted.retries + 1)):
                return (await self._client.chat.completions.with_raw_response.create(**options)).http_response.content
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            # Some hosts know no seed, and some have renamed max_tokens.
            reason = error.response.text
            refused = {name for name, clue in _OPTIONAL.items() if name in options and re.search(clue, reason)}
            if not refused or is_too_long(reason):
                raise
            self._refused |= refused
            return await self._post(query)

    def _refusal(self, status: int, message: str) -> Exception:
        if status in (400, 413, 422) and is_too_long(message):
            return TooLong()
        if status in (401, 403):
            source = f"${self._variable}" if self._variable else "a variable named under hosted.api_key_env"
            return BadInput(f"{self.base_url} wants a valid key in {source}: {message}")
        if status in (404, 405):
            return BadInput(f"{self.base_url} does not serve the model '{self.model}': {message}")
        return Outage(f"{self.base_url} answered {status}: {message}")

    def _scrubbed(self, text: str) -> str:
        """With no echo of the key."""
        # A placeholder such as "x" is no secret, and blanking it would damage replies.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def is_too_long(refusal: str) -> bool:
    return bool(_TOO_LONG.search(refusal))


def completion_of(body: dict[str, Any]) -> Completion:
    """Reads a chat completion, as the many servers really write it."""
    choice, usage = body["choices"][0], body.get("usage") or {}
    message = choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return Completion(
        text=_mended(content),
        cut_off=choice.get("finish_reason") == "length",
        prompt_tokens=int(usage.get("prompt_tokens") or 0),
        reply_tokens=int(usage.get("completion_tokens") or 0),
        reasoning=_mended(str(message.get("reasoning_content") or message.get("reasoning") or "")),
    )


def _mended(text: str) -> str:
    """With no lone surrogate, which could not be sent back in the next prompt."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
