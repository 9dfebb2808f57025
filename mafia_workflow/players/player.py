"""A player is one async call from a view to a reply."""

from dataclasses import dataclass
from typing import Protocol

from mafia_workflow.engines.chat import Completion, Message
from mafia_workflow.rules import Action, View


@dataclass(frozen=True, slots=True)
class Call:
    """One model call. Its prompt is the first `kept` messages of the seat's chat so far, then `added`."""

    kept: int
    added: tuple[Message, ...]
    completion: Completion
    # Under `labels: relative`, the real names of P1, P2 and so on.
    labels: tuple[str, ...] = ()
    # The real name of the player that each legal answer is aimed at.
    choice_targets: tuple[str | None, ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    """An action, or the mistake that kept one from being read."""

    action: Action | None
    mistake: str | None = None
    call: Call | None = None


@dataclass(frozen=True, slots=True)
class ChatSoFar:
    """A seat's chat in a stored game, and its view at its last reply."""

    messages: tuple[Message, ...]
    view: View


class Player(Protocol):
    async def act(self, view: View) -> Reply: ...
