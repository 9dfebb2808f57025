"""Reading what a server answers, as the many servers really write it."""

import re
from typing import Any

from mafia_workflow.engines.chat import Completion

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too (long|many tokens)|max_model_len|range of input length"
    r"|`inputs` (tokens|must have less)|exceeds? the (model's )?max(imum)? (number of )?(input )?tokens?"
    r"|token limit|exceeds? max(imum)? length",
    re.IGNORECASE,
)
_FAILED = re.compile(r"error|insufficient|abort|fail|time_?out|cancel|filter|sensitive|safety", re.IGNORECASE)
_CUT_OFF = ("length", "max_tokens", "model_length")
# An empty reply that ends in any other way is not the model's.
_ENDED_BY_THE_MODEL = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call")


class ServerFailed(Exception):
    """A 200 that holds no reply of the model's. The message says what it holds."""


def is_too_long(refusal: str) -> bool:
    return bool(_TOO_LONG.search(refusal))


def completion_of(body: dict[str, Any]) -> Completion:
    if body.get("error"):
        raise ServerFailed(f"an error: {str(body['error'])[:200]}")
    choice, usage = body["choices"][0], body.get("usage") or {}
    finish_reason = str(choice.get("finish_reason") or "")
    if _FAILED.search(finish_reason) or choice.get("error"):
        raise ServerFailed(f"a reply that ended in {str(choice.get('error') or finish_reason)[:200]!r}")
    message = choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    cut_off = finish_reason.lower() in _CUT_OFF
    if not message or not (content or cut_off or finish_reason.lower() in _ENDED_BY_THE_MODEL):
        raise ServerFailed(f"an empty reply that ended in {finish_reason[:200]!r}")
    return Completion(
        text=_mended(content),
        cut_off=cut_off,
        prompt_tokens=int(usage.get("prompt_tokens") or 0),
        reply_tokens=int(usage.get("completion_tokens") or 0),
        reasoning=_mended(str(message.get("reasoning_content") or message.get("reasoning") or "")),
    )


def _mended(text: str) -> str:
    """With no lone surrogate, which could not be sent back in the next prompt."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
