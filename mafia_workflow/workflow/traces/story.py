"""A trace as text for a person to read."""

from collections import defaultdict

from mafia_workflow.config.schema import Style
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.phrasebook import Phrasebook
from mafia_workflow.rules import Event, Kind, Rules
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.traces.trace import Trace


def story(trace: Trace) -> str:
    """Every event, with the audience of the private ones and each raw model reply where it was made."""
    rules = Rules(**trace["rules"])
    say = Phrasebook(Style(edition=1), rules)
    players = tuple(seat["name"] for seat in trace["seats"])
    lines = [f"Seed {trace['seed']}"]
    lines += [f"  {seat['name']:<8}{seat['role']:<11}{seat['player']}" for seat in trace["seats"]]
    replies = defaultdict(list)
    for decision in trace["decisions"]:
        if decision["call"]:
            replies[decision["at"]].append(
                f"      {decision['player']} ({decision['ask']}) > {decision['call']['reply']!r}"
            )
    for at, event in enumerate(map(Event.from_json, trace["events"])):
        lines += replies.pop(at, [])
        if event.kind is not Kind.ROLE:
            indent = "" if event.kind in (Kind.NIGHT, Kind.DAY, Kind.END) else "  "
            audience = f"[to {', '.join(event.audience)}] " if event.audience else ""
            lines.append(indent + audience + narrate(event, say, rules, players))
    lines += [line for unanswered in replies.values() for line in unanswered]
    if trace["stop"] == Stop.VOID:
        lines.append(f"The game is void: {trace['outage']}")
    elif trace["stop"] == Stop.POLICY_ERROR:
        lines.append("The game ends here: a trainable seat gave no legal action.")
    return "\n".join(lines)


def printable(text: str) -> str:
    """A model's text for a terminal. Its control codes are spelt out, but for new lines and tabs."""
    return "".join(each if each.isprintable() or each in "\n\t" else repr(each)[1:-1] for each in text)
