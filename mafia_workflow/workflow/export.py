"""Games, in forms that other tools read."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mafia_workflow.engines.chat import Message
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Role, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.trace import Trace, conversations

CHAT_VERSION = 1


@dataclass(frozen=True)
class Selection:
    """Which seats' chats to export. None is any."""

    side: Side | None = None
    role: Role | None = None
    player: str | None = None
    phase: str | None = None
    seeds: range | None = None
    won: bool = False
    legal: bool = False

    def takes(self, trace: Trace, seat: dict[str, Any]) -> bool:
        side = Role(seat["role"]).side
        return (
            trace["stop"] == Stop.FINISHED
            and self.side in (None, side)
            and self.role in (None, seat["role"])
            and self.player in (None, seat["player"])
            and self.phase in (None, trace["context"].get("phase"))
            and (self.seeds is None or trace["seed"] in self.seeds)
            and (not self.won or trace["outcome"] == side)
        )


class Chat(NamedTuple):
    messages: list[Message]
    # The decision that each of the seat's replies was.
    decisions: list[dict[str, Any]]


def seat_chats(trace: Trace) -> dict[str, list[Chat]]:
    """Each model seat's chat, whole. Where a prompt starts anew, as each compact one does, so does a chat."""
    chats: dict[str, list[Chat]] = {}
    for decision, prompt in conversations(trace):
        own = chats.setdefault(decision["player"], [])
        is_continued = own and prompt[: len(own[-1].messages)] == own[-1].messages
        earlier = own.pop().decisions if is_continued else []
        own.append(Chat([*prompt, {"role": "assistant", "content": decision["call"]["reply"]}], [*earlier, decision]))
    return chats


def chats_of(trace: Trace, selection: Selection) -> Iterator[dict[str, Any]]:
    chats = seat_chats(trace)
    for seat in (seat for seat in trace["seats"] if selection.takes(trace, seat)):
        for messages, decisions in chats.get(seat["name"], ()):
            if not selection.legal or all(decision["ruling"] == Ruling.ACCEPTED for decision in decisions):
                about = {"seed": trace["seed"], "name": seat["name"], "role": seat["role"], "player": seat["player"]}
                won = trace["outcome"] == Role(seat["role"]).side
                yield {"messages": messages, "version": CHAT_VERSION, **about, "won": won}


def export_chats(traces: Iterator[Trace], selection: Selection, path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for chat in (chat for trace in traces for chat in chats_of(trace, selection)):
            file.write(json.dumps(chat, ensure_ascii=False) + "\n")
            count += 1
    if not count:
        raise BadInput("No chat matches. Only finished games and model seats have one: controls get no prompt.")
    return count
