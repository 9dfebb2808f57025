"""The one call that a seat makes to a model, wherever that model runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

Message = dict[str, str]


class TooLong(Exception):
    """The prompt leaves no room for a reply. The seat shortens its history and asks again."""


@dataclass(frozen=True, slots=True)
class Tokens:
    """The ids that the model really saw and sampled. Training uses these and never the text."""

    prompt: list[int]
    reply: list[int]
    logprobs: list[float]
    # Under `choice`, the ids that each reply token was sampled among. A lone id was forced.
    allowed: list[tuple[int, ...]] | None = None
    # Under `choice`, by place in the reply: the log-probability of each allowed id, where there were several.
    forks: dict[int, list[float]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    reply_tokens: int = 0
    tokens: Tokens | None = None
    # The prompt as the chat template wrote it, where we apply the template ourselves.
    rendered: str = ""
    # Reasoning that the server returned apart from the text.
    reasoning: str = ""
    # The text of each reply token.
    pieces: tuple[str, ...] = ()
    # Under `choice`, each option's probability. Options that the reply turned away from together are one entry.
    chances: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Query:
    messages: Sequence[Message]
    seed: int
    choices: tuple[str, ...] | None = None
    # This seat's last completion, if `messages` continue it.
    previous: Completion | None = None
    # The reply to give, for a backend that is being taught.
    dictated: str = ""


class Backend(Protocol):
    async def complete(self, query: Query) -> Completion:
        """Raises `TooLong`, or `Outage` when the model cannot be reached."""
        ...
