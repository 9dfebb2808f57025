"""The chats of a game's model seats."""

from typing import NamedTuple

from mafia_workflow.engines.chat import Message
from mafia_workflow.workflow.traces.trace import Trace, conversations

# Of a row of `mafia export games`.
CHAT_VERSION = 1


class Chat(NamedTuple):
    messages: list[Message]
    # The number of the decision that each of the seat's replies was.
    decisions: list[int]


def seat_chats(trace: Trace) -> dict[str, list[Chat]]:
    """Each model seat's chat, whole. Where a prompt starts anew, as each compact one does, so does a chat."""
    chats: dict[str, list[Chat]] = {}
    numbers = (number for number, decision in enumerate(trace["decisions"]) if decision["call"])
    for number, (decision, prompt) in zip(numbers, conversations(trace), strict=True):
        own = chats.setdefault(decision["player"], [])
        is_continued = own and prompt[: len(own[-1].messages)] == own[-1].messages
        earlier = own.pop().decisions if is_continued else []
        own.append(Chat([*prompt, {"role": "assistant", "content": decision["call"]["reply"]}], [*earlier, number]))
    return chats
