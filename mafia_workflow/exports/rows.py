"""A game as rows: one for each model seat's chat, or one for each speech."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mafia_workflow.config.schema import Style
from mafia_workflow.evaluation.measures.truth import SPEECHES, labelled_claims
from mafia_workflow.exports.selection import Selection
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.reasoning import reasoning_and_answer
from mafia_workflow.rules import Event, Role, Rules, Ruling
from mafia_workflow.workflow.traces.chats import CHAT_VERSION, seat_chats
from mafia_workflow.workflow.traces.trace import Trace, replay_trace

Row = dict[str, Any]
SPEECH_VERSION = 1


def chat_rows(game_id: str, trace: Trace, selection: Selection) -> Iterator[Row]:
    seats = [seat for seat in trace["seats"] if selection.takes(trace, seat)]
    if not seats:
        return
    chats = seat_chats(trace)
    turns = _turns(trace)
    for seat in seats:
        for messages, numbers in chats.get(seat["name"], ()):
            own = [turns[number] for number in numbers]
            if not selection.legal or all(turn["ruling"] == Ruling.ACCEPTED for turn in own):
                yield {"messages": messages, "version": CHAT_VERSION, **_about(game_id, trace, seat), "turns": own}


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
    """With empty text for what a claim lacks, so that a column has one type all through a file."""
    claims = defaultdict(list)
    for claim in labelled_claims(trace):
        about = {"says": claim["says"], "role": claim["role"] or "", "target": claim["target"] or ""}
        claims[claim["at"]].append(about | {"true": claim["true"]})
    return claims
