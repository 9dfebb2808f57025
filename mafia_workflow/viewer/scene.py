"""A game as the page draws it: its events with their narration, claims and mentions."""

from collections.abc import Sequence
from typing import Any

from mafia_workflow.config.schema import Style
from mafia_workflow.evaluation.measures.truth import as_claim, labelled_claims
from mafia_workflow.players.names import names_in
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.hearing import claims_heard
from mafia_workflow.rules import Event, Kind, Rules, View
from mafia_workflow.workflow.traces.trace import Trace, roles_of

Scene = dict[str, Any]


def whole_game(trace: Trace) -> Scene:
    rules, roles = Rules(**trace["rules"]), roles_of(trace)
    events = _told(list(map(Event.from_json, trace["events"])), rules, tuple(roles))
    for claim in labelled_claims(trace):
        shown = {"text": as_claim(claim).sentence(rules), "true": claim["true"]}
        events[claim["at"]].setdefault("claims", []).append(shown)
    kept = ("context", "stop", "outcome", "outage", "rewards", "advantages", "reward_parts", "seats", "decisions")
    about = {key: trace[key] for key in (*kept, "beliefs") if key in trace}
    models = trace.get("models", ())
    about["temperatures"] = {role: each["sampling"].get("temperature") for each in models for role in each["roles"]}
    return {"seed": str(trace["seed"]), "cast": rules.roles, "events": events, **about}


def one_seat(view: View) -> Scene:
    """Made from a view and nothing else, so it is safe to send to that seat's player."""
    events = _told(view.events, view.rules, view.players)
    for told, event in zip(events, view.events, strict=True):
        if heard := list(claims_heard(view._replace(events=(event,)))):
            told["claims"] = [{"text": each.claim.sentence(view.rules)} for each in heard]
    seats = [{"name": name} for name in view.players]
    return {"me": view.player, "cast": view.rules.roles, "seats": seats, "events": events, "decisions": []}


def _told(events: Sequence[Event], rules: Rules, players: tuple[str, ...]) -> list[dict[str, Any]]:
    say, told = prompter_for(Style(edition=1), rules).say, []
    for event in events:
        told.append(event.to_json() | {"line": narrate(event, say, rules, players)})
        if event.text and event.kind in (Kind.SPEECH, Kind.LAST_WORDS):
            told[-1]["mentions"] = names_in(event.text, players)
    return told
