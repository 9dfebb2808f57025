"""Games as a JSONL file: a row for each model seat's chat, or a row for each speech."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mafia_workflow.config.schema import Style
from mafia_workflow.evaluation.measures.truth import SPEECHES, labelled_claims
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.reasoning import reasoning_and_answer
from mafia_workflow.rules import Event, Role, Rules, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.run_phase import HELD_OUT_PHASES
from mafia_workflow.workflow.traces.chats import CHAT_VERSION, seat_chats
from mafia_workflow.workflow.traces.trace import Trace, replay_trace, traces_with_ids

log = logging.getLogger(__name__)

Row = dict[str, Any]
SPEECH_VERSION = 1
_HELD_OUT = "held-out game(s) are left out. --phase eval exports those."
_REJECTED = "chat(s) with a rejected reply are left out. --with-rejected keeps them, and gives that reply weight 0."


@dataclass(frozen=True)
class Selection:
    """Which seats of which games are exported. None is any, but with no `phase`, held-out games are left out."""

    side: Side | None = None
    role: Role | None = None
    player: str | None = None
    phase: str | None = None
    seeds: range | None = None
    won: bool = False
    legal: bool = True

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


RowsOf = Callable[[str, Trace, Selection], Iterator[Row]]


def write_rows(sources: Sequence[Path], rows_of: RowsOf, selection: Selection, path: Path) -> int:
    """Write the chosen rows of these trace files, and return how many there are."""
    count = 0
    left_out: Counter[str] = Counter()
    games = (game for source in sources for game in traces_with_ids(source))
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for game_id, trace in games:
            if selection.phase is None and trace["context"].get("phase") in HELD_OUT_PHASES:
                left_out[_HELD_OUT] += 1
                continue
            for row in rows_of(game_id, trace, selection):
                if selection.legal and any(turn["ruling"] != Ruling.ACCEPTED for turn in row.get("turns", ())):
                    left_out[_REJECTED] += 1
                else:
                    file.write(json.dumps(row, ensure_ascii=False) + "\n")
                    count += 1
    for what, number in left_out.items():
        log.warning("%d %s", number, what)
    return count


def chat_rows(game_id: str, trace: Trace, selection: Selection) -> Iterator[Row]:
    seats = [seat for seat in trace["seats"] if selection.takes(trace, seat)]
    if not seats:
        return
    chats = seat_chats(trace)
    turns = _turns(trace)
    for seat in seats:
        for messages, numbers in chats.get(seat["name"], ()):
            own = [turns[number] for number in numbers]
            shown = messages if selection.legal else _weighted(messages, own)
            yield {"messages": shown, "version": CHAT_VERSION, **_about(game_id, trace, seat), "turns": own}


def _weighted(messages: Sequence[Any], turns: Sequence[Row]) -> list[Row]:
    """The messages, with weight 1 on each accepted reply of `turns`, and 0 on every other reply."""
    replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    # A chat that began anew may show earlier replies before its own.
    own = zip(replies[-len(turns) :], turns, strict=True)
    accepted = {place for place, turn in own if turn["ruling"] == Ruling.ACCEPTED}
    return [
        {**message, "weight": int(place in accepted)} if place in replies else message
        for place, message in enumerate(messages)
    ]


def speech_rows(game_id: str, trace: Trace, selection: Selection) -> Iterator[Row]:
    seats = {seat["name"]: seat for seat in trace["seats"] if selection.takes(trace, seat)}
    if not seats:
        return
    rules, players = Rules(**trace["rules"]), tuple(seat["name"] for seat in trace["seats"])
    say = prompter_for(Style(edition=1), rules).say
    claims = _claims_by_place(trace)
    authors = {at: number for number, at in replay_trace(trace).heard_at.items()}
    public_lines: list[str] = []
    for at, event in enumerate(map(Event.from_json, trace["events"])):
        if event.kind in SPEECHES and event.text and event.player in seats:
            speech = {"before": "\n".join(public_lines), "text": event.text, "claims": claims[at]}
            place = {"day": event.day, "decision": authors[at], "winner": trace["outcome"]}
            yield {"version": SPEECH_VERSION, **speech, **_about(game_id, trace, seats[event.player]), **place}
        if event.audience is None:
            public_lines.append(narrate(event, say, rules, players))


def _about(game_id: str, trace: Trace, seat: dict[str, Any]) -> Row:
    return {
        "seed": trace["seed"],
        "name": seat["name"],
        "role": seat["role"],
        "player": seat["player"],
        "won": trace["outcome"] == Role(seat["role"]).side,
        "game_id": game_id,
        "step": trace["context"].get("step"),
        "phase": trace["context"].get("phase"),
    }


def _turns(trace: Trace) -> dict[int, Row]:
    """Each decision that called a model, by its number."""
    claims = _claims_by_place(trace)
    # From a replay, since older traces do not store it.
    heard_at = replay_trace(trace).heard_at
    players = tuple(seat["name"] for seat in trace["seats"])
    turns = {}
    for number, decision in enumerate(trace["decisions"]):
        if call := decision["call"]:
            reasoning, answer = reasoning_and_answer(call["reply"], decision["ask"], players)
            turns[number] = {
                "decision": number,
                "ask": decision["ask"],
                "ruling": decision["ruling"],
                "reasoning": "\n".join(filter(None, [call.get("reasoning"), reasoning])),
                "answer": answer,
                "claims": claims[heard_at[number]] if number in heard_at else [],
            }
    return turns


def _claims_by_place(trace: Trace) -> dict[int, list[Row]]:
    """The claims of each event. What a claim lacks is empty text, so that a column has one type."""
    claims = defaultdict(list)
    for claim in labelled_claims(trace):
        about = {"says": claim["says"], "role": claim["role"] or "", "target": claim["target"] or ""}
        claims[claim["at"]].append(about | {"true": claim["true"]})
    return claims
