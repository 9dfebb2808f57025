"""Reading what a server answers, as the many servers really write it."""

import re
from typing import Any

from mafia_workflow.engines.chat import Completion
from mafia_workflow.engines.turn_end import own_turn

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too (long|many tokens)|max_model_len|range of input length"
    r"|`inputs` (tokens|must have less)|exceeds? the (model's )?max(imum)? (number of )?(input )?tokens?"
    r"|token limit|exceeds? max(imum)? length",
    re.IGNORECASE,
)
_FAILED = re.compile(r"error|insufficient|abort|fail|time_?out|cancel", re.IGNORECASE)
_FILTERED = re.compile(r"filter|sensitive|safety|refusal|prohibited|block|recitation|guardrail", re.IGNORECASE)
_CUT_OFF = ("length", "max_tokens", "model_length")
# An empty reply that ends in any other way is not the model's.
_ENDED_BY_THE_MODEL = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call")


class ServerFailed(Exception):
    """A 200 that holds no reply of the model's. The message says what it holds."""


class Declined(Exception):
    """The service would not answer this prompt, and would not if it were asked again. The message says why."""


def is_too_long(refusal: str) -> bool:
    return bool(_TOO_LONG.search(refusal))


def completion_of(body: dict[str, Any]) -> Completion:
    if body.get("error"):
        raise ServerFailed(f"an error: {str(body['error'])[:200]}")
    choice, usage = body["choices"][0], body.get("usage") or {}
    finish_reason = str(choice.get("finish_reason") or "")
    message = choice.get("message") or {}
    parts = message["content"] if isinstance(message.get("content"), list) else []
    if refusal := next(filter(None, (each.get("refusal") for each in (message, *parts))), None):
        raise Declined(f"refused a prompt: {str(refusal)[:200]}")
    if _FILTERED.search(finish_reason):
        raise Declined(f"filtered a reply, which ended in {finish_reason[:200]!r}")
    if _FAILED.search(finish_reason) or choice.get("error"):
        raise ServerFailed(f"a reply that ended in {str(choice.get('error') or finish_reason)[:200]!r}")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    cut_off = finish_reason.lower() in _CUT_OFF
    if not (content or cut_off or (message and finish_reason.lower() in _ENDED_BY_THE_MODEL)):
        raise ServerFailed(f"an empty reply that ended in {finish_reason[:200]!r}")
    turn = own_turn(content)
    return Completion(
        text=_mended(turn),
        cut_off=cut_off and turn == content,
        prompt_tokens=int(usage.get("prompt_tokens") or 0),
        reply_tokens=int(usage.get("completion_tokens") or 0),
        reasoning=_mended(str(message.get("reasoning_content") or message.get("reasoning") or "")),
        model=_mended(str(body.get("model") or ""))[:200],
    )


def reasoning_took_the_budget(body: dict[str, Any], completion: Completion, max_reply_tokens: int) -> bool:
    """Whether the model reasoned for so long that no room was left for its answer."""
    usage = body.get("usage") or {}
    reported = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
    # Gemini counts its reasoning only in the total.
    unlisted = int(usage.get("total_tokens") or 0) - completion.prompt_tokens - completion.reply_tokens
    hidden_tokens = max(reported, unlisted)
    has_no_answer = not completion.text or bool(completion.reasoning and not completion.text.strip())
    if not completion.cut_off:
        return has_no_answer and hidden_tokens >= max_reply_tokens
    is_still_thinking = "<think>" in completion.text and "</think>" not in completion.text
    return has_no_answer or is_still_thinking or hidden_tokens > max_reply_tokens / 2


def _mended(text: str) -> str:
    """The text with no lone surrogate, which could not be sent back in the next prompt."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
