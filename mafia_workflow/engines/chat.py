"""A chat model: messages in, and a reply out. It is the one call that a seat makes, wherever the model runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mafia_workflow.engines.interface import Tokens

Message = dict[str, str]


class TooLong(Exception):
    """The prompt leaves no room for a reply. The seat shortens its history and asks again."""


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
    # Under `choice`, the ids of each option.
    choice_ids: Sequence[tuple[int, ...]] = ()


@dataclass(frozen=True, slots=True)
class Query:
    messages: Sequence[Message]
    seed: int
    choices: tuple[str, ...] | None = None
    # This seat's last completion, if `messages` continue it.
    previous: Completion | None = None
    # The reply to give, under teacher forcing.
    forced_reply: str = ""


class ChatModel(Protocol):
    async def complete(self, query: Query) -> Completion:
        """Raises `TooLong`, or `Outage` when the model cannot be reached."""
        ...
