"""A chat model: messages in, and a reply out. It is the one call that a seat makes, wherever the model runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mafia_workflow.engines.interface import Tokens

Message = dict[str, str]

# What we write before an answer, where we write it for the model. The reader takes it in either language.
ANSWER_LABEL = "Answer:"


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
    # The ids of each legal answer, and how many of the reply's tokens come before its answer.
    choice_ids: Sequence[tuple[int, ...]] = ()
    choice_start: int = 0
    # For each of `choice_ids`, the exact chance that it had of being drawn. Empty unless asked for, and known.
    choice_chances: tuple[float, ...] = ()
    # From an endpoint: the model that says it answered, and the sampling settings as they were sent.
    model: str = ""
    sent: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Query:
    messages: Sequence[Message]
    seed: int
    # The whole reply must be one of these.
    choices: tuple[str, ...] | None = None
    # This seat's last completion, if `messages` continue it.
    previous: Completion | None = None
    # The reply to give, under teacher forcing.
    forced_reply: str = ""
    # Under teacher forcing, what to write before `Answer:`, if there is room.
    forced_reasoning: str = ""
    # The legal answers of a reply that is free until `Answer:`.
    endings: tuple[str, ...] = ()
    # Whether the reply must end with one of them.
    is_held: bool = False
    # For a reply that is said aloud as it is, the most tokens that it may have. It stops after one sentence.
    speech_tokens: int | None = None
    # Whether to work out `Completion.choice_chances`, which can take more passes of the model.
    wants_chances: bool = False


class ChatModel(Protocol):
    async def complete(self, query: Query) -> Completion:
        """Raises `TooLong`, or `Outage` when the model cannot be reached."""
        ...
