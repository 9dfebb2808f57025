"""A chat model behind an endpoint: the fields that we send, and what each refusal means."""

import asyncio
import json
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from mafia_workflow.config.schema import Hosted, Sampling
from mafia_workflow.engines.chat import Completion, Message, Query, TooLong
from mafia_workflow.engines.endpoint.connection import Connection, Response, printable
from mafia_workflow.engines.endpoint.replies import (
    Declined,
    ServerFailed,
    completion_of,
    is_too_long,
    reasoning_took_the_budget,
)
from mafia_workflow.engines.endpoint.retrying import Transient, is_transient, outlasting_outages
from mafia_workflow.engines.endpoint.truncation import Truncation, bytes_in
from mafia_workflow.errors import BadInput, Outage, RunFailed

log = logging.getLogger(__name__)

# We do not have the server's tokenizer. English runs at about four bytes a token and Chinese at three.
_BYTES_PER_TOKEN = 3
# Some servers refuse a chat that holds an empty message.
_EMPTY_REPLY = "…"
# Where reasoning takes the whole budget in no more than this share of replies, those games are void and play goes on.
_RARE_OVERRUNS = 0.02
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|key limit exceeded|code\W{1,4}402\b", re.IGNORECASE)
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key", re.IGNORECASE)
_MODERATION = re.compile(r"moderat|flagged|content[ _-](policy|filter|management)|safety|inappropriate", re.IGNORECASE)
_OUTPUT_LIMIT = re.compile(r"output limit was reached|could not finish the message", re.IGNORECASE)
_CUTS = ("top_p", "top_k")
# vLLM reads the first, DashScope the second, and OpenAI, OpenRouter, Gemini and Ollama the third.
_THINKING = ("chat_template_kwargs", "enable_thinking", "reasoning_effort")
_FOR_FROZEN_PLAYERS = "For a run's frozen players, the section is auxiliary_model, as in auxiliary_model.{}."


class _Overrun(Exception):
    """Reasoning took the whole of `max_reply_tokens`."""


class Endpoint:
    """A model behind an OpenAI-compatible endpoint. A field that its server refuses is left out, with a notice."""

    def __init__(self, model: str, base_url: str, sampling: Sampling, hosted: Hosted) -> None:
        self.model = model
        self.base_url = base_url
        self.sampling = sampling
        self.hosted = hosted
        self._connection = Connection(base_url, hosted)
        self._truncation = Truncation(self._count_tokens)
        self._slots = asyncio.Semaphore(hosted.concurrency)
        # The fields of calls that were answered, and the fields that had to be left out for that.
        self._accepted: set[str] = set()
        self._refused: set[str] = set()
        # Switches for thinking that were left out on a guess, since the server named no field.
        self._unnamed: set[str] = set()
        self._notices: set[str] = set()
        self._answering: str | None = None
        self._replies = 0
        self._overruns = 0

    async def close(self) -> None:
        """Release what belongs to one event loop. The next call starts anew."""
        await self._connection.close()
        self._slots = asyncio.Semaphore(self.hosted.concurrency)

    async def complete(self, query: Query) -> Completion:
        sampling = self.sampling
        needed_tokens = bytes_in(query.messages) // _BYTES_PER_TOKEN + sampling.max_reply_tokens
        if sampling.context_tokens and needed_tokens > sampling.context_tokens:
            raise TooLong
        try:
            completion = await self._ask(query)
            was_cut = await self._truncation.was_cut(query, completion.prompt_tokens)
        except _Overrun:
            raise self._overrun() from None
        self._replies += 1
        if was_cut:
            self._notice("cuts long prompts without saying so. Histories are shortened to fit. Give it more context.")
            raise TooLong
        self._note_model(printable(completion.model))
        has_only_thought = completion.text.strip().startswith("<think>") and completion.text.strip().endswith(
            "</think>"
        )
        if has_only_thought or (completion.reasoning and not completion.text.strip()):
            raise Outage(f"{self.base_url} sent reasoning and no answer. Check the server's reasoning parser.")
        if completion.reasoning and sampling.thinking is False:
            self._notice("reasons although model.thinking is false. Give its own switch in hosted.extra_body.")
        return completion

    async def _count_tokens(self, messages: Sequence[Message]) -> int:
        return (await self._ask(Query(messages, seed=0))).prompt_tokens

    async def _ask(self, query: Query) -> Completion:
        async with self._slots:
            return await outlasting_outages(lambda: self._call(query, self._refused), self.base_url, self.hosted)

    async def _call(self, query: Query, left_out: set[str]) -> Completion:
        """Make one call. If the server objects to some fields, make it again without them."""
        own_fields = self._fields(query, left_out)
        fields = _with_extra(own_fields, self.hosted.extra_body)
        response = _with_inner_status(await self._connection.post(fields))
        if response.status >= 300:
            return await self._call(query, left_out | self._fields_to_leave_out(response, own_fields))
        try:
            body = json.loads(response.body)
            completion = completion_of(body)
            is_overrun = reasoning_took_the_budget(body, completion, self.sampling.max_reply_tokens)
        except Declined as reason:
            raise Outage(f"{self.base_url} {printable(str(reason))}") from None
        except ServerFailed as failure:
            message = printable(str(failure))
            if _NO_CREDIT.search(message):
                raise self._no_credit(message) from None
            raise Transient(f"answered with {message}.", was_retried=False) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"answered with something that is not a chat completion: {response.message}"
            raise Transient(cause, was_retried=False) from None
        # Only now is it clear that those fields were the trouble.
        self._accepted |= own_fields.keys()
        self._note_refused(left_out)
        if is_overrun:
            raise _Overrun
        return replace(completion, sent=_sampling_in(fields))

    def _fields(self, query: Query, left_out: Collection[str]) -> dict[str, Any]:
        sampling = self.sampling
        messages = [
            each | {"content": each["content"] if each["content"].strip() else _EMPTY_REPLY} for each in query.messages
        ]
        fields: dict[str, Any] = {"model": self.model, "messages": messages}
        fields |= {"temperature": sampling.temperature, "seed": query.seed % 2**31}
        fields["max_completion_tokens" if "max_tokens" in left_out else "max_tokens"] = sampling.max_reply_tokens
        fields |= sampling.model_dump(include=set(_CUTS), exclude_none=True)
        if sampling.thinking is not None:
            fields["chat_template_kwargs"] = {"enable_thinking": sampling.thinking}
            fields["enable_thinking"] = sampling.thinking
            fields["reasoning_effort"] = "medium" if sampling.thinking else "none"
        return {name: value for name, value in fields.items() if name not in left_out}

    def _fields_to_leave_out(self, refusal: Response, own_fields: dict[str, Any]) -> set[str]:
        """The fields without which a refused call may succeed. For any other refusal, raise what it means."""
        status, message = refusal.status, refusal.message
        if status == 402 or _NO_CREDIT.search(message):
            raise self._no_credit(message)
        if status < 500 and _BAD_KEY.search(message):
            raise self._bad_key(message)
        if status in (400, 413, 422):
            return self._faulty_fields(refusal, own_fields)
        if status == 403 and (self._accepted or _MODERATION.search(message)):
            raise Outage(f"{self.base_url} would not answer one prompt: {message}")
        if status in (401, 403):
            raise self._bad_key(message)
        if status in (404, 405):
            raise BadInput(f"{self.base_url} does not serve the model '{self.model}': {message}")
        if is_transient(status):
            raise Transient(f"answered {status}: {message}", refusal.retry_after)
        raise Outage(f"{self.base_url} answered {status}: {message}")

    def _faulty_fields(self, refusal: Response, own_fields: dict[str, Any]) -> set[str]:
        """The fields that a bad request may be due to. If there are none to leave out, raise what it means."""
        message, extra = refusal.message, self.hosted.extra_body

        def named(names: Collection[str]) -> set[str]:
            return {name for name in names if re.search(rf"\b{re.escape(name)}\b", message, re.IGNORECASE)}

        if _OUTPUT_LIMIT.search(message):
            raise _Overrun
        if is_too_long(message):
            raise TooLong
        optional = own_fields.keys() & {"temperature", "seed", *_CUTS, *_THINKING} - extra.keys()
        faulty = named(optional)
        if "max_tokens" in own_fields and "max_completion_tokens" in message:
            faulty.add("max_tokens")
        if faulty:
            return faulty
        if named(extra):
            raise BadInput(f"{self.base_url} refuses hosted.extra_body: {message}")
        # A model that must reason, or cannot, is often refused in words that name no field.
        untried_switches = [name for name in _THINKING if name in optional and name not in self._accepted]
        if untried_switches:
            self._unnamed.add(untried_switches[-1])
            return {untried_switches[-1]}
        if named(("max_tokens", "max_completion_tokens")):
            hint = _FOR_FROZEN_PLAYERS.format("max_reply_tokens")
            raise BadInput(f"{self.base_url} refuses model.max_reply_tokens: {message} {hint}")
        if extra and not self._accepted and re.search("think|reason", message, re.IGNORECASE):
            raise BadInput(f"{self.base_url} refuses hosted.extra_body: {message}")
        raise Outage(f"{self.base_url} answered {refusal.status}: {message}")

    def _note_refused(self, fields: set[str]) -> None:
        self._refused = self._refused | fields
        for name in sorted(fields & {"temperature", *_CUTS}):
            self._notice(f"refuses `{name}`, so model.{name} has no effect there.")
        if self._refused >= set(_THINKING):
            self._notice("takes no switch for thinking that we know, so model.thinking has no effect there.")
        elif unexplained := self._refused & self._unnamed:
            self._notice(
                f"answers only without {', '.join(sorted(unexplained))}, so model.thinking may have no effect."
            )

    def _note_model(self, answering: str) -> None:
        """A service may add a date to the name that was asked for, or leave out its publisher."""
        is_another = answering != self._answering if self._answering else not _is_named_alike(answering, self.model)
        if answering and is_another:
            self._notice(
                f"answered as {answering}, where {self.model} was asked for. Each call's `model` says which did."
            )
        self._answering = self._answering or answering

    def _overrun(self) -> Exception:
        """The error for a reply that is all reasoning. Taken as a forfeit, it would pass for weak play."""
        self._replies += 1
        self._overruns += 1
        can_switch_off = self.sampling.thinking is not False
        remedy = "Raise model.max_reply_tokens" + ", or set model.thinking=false" * can_switch_off
        message = (
            f"{self.model} at {self.base_url} spent its {self.sampling.max_reply_tokens} reply tokens on reasoning, "
            f"and gave no answer. {remedy}. "
            + _FOR_FROZEN_PLAYERS.format("thinking" if can_switch_off else "max_reply_tokens")
        )
        is_rare = self._overruns <= _RARE_OVERRUNS * self._replies
        return Outage(message) if is_rare else BadInput(message)

    def _no_credit(self, message: str) -> RunFailed:
        return RunFailed(f"{self.base_url} has no credit left for this key: {message}")

    def _bad_key(self, message: str) -> BadInput:
        if variable := self._connection.key_variable:
            return BadInput(f"{self.base_url} wants a valid key in ${variable}: {message}")
        return BadInput(
            f"{self.base_url} wants a valid key, and none is tied to that host. Name the variable that holds it, "
            f"as in hosted.api_key_env.{urlsplit(self.base_url).hostname}=MY_KEY. It answered: {message}"
        )

    def _notice(self, words: str) -> None:
        if words not in self._notices:
            self._notices.add(words)
            log.warning("%s %s", self.base_url, words)


def _is_named_alike(answering: str, asked: str) -> bool:
    return answering.lower().rpartition("/")[2].startswith(asked.lower().rpartition("/")[2])


def _with_extra(fields: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """The user's fields replace ours, but a map such as `chat_template_kwargs` is added to."""
    maps = (name for name in extra if isinstance(extra[name], dict) and isinstance(fields.get(name), dict))
    return fields | extra | {name: fields[name] | extra[name] for name in maps}


def _sampling_in(fields: dict[str, Any]) -> dict[str, Any]:
    """The settings that a request holds, under our names. One that was left out is None."""
    switches = (fields.get("chat_template_kwargs") or {}).get("enable_thinking"), fields.get("enable_thinking")
    by_effort = fields["reasoning_effort"] != "none" if "reasoning_effort" in fields else None
    return {
        **{name: fields.get(name) for name in ("temperature", *_CUTS)},
        "max_reply_tokens": fields.get("max_completion_tokens", fields.get("max_tokens")),
        "thinking": next((switch for switch in (*switches, by_effort) if switch is not None), None),
    }


def _with_inner_status(response: Response) -> Response:
    """The response with the status of the bad request that it reports. OpenRouter may wrap one in a 200."""
    is_wrapped = response.status == 200 and re.match(r'\s*\{\s*"error"\s*:.*?"code"\s*:\s*400\b', response.body[:2000])
    return replace(response, status=400) if is_wrapped else response
