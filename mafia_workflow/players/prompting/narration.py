"""Events as lines of text."""

from mafia_workflow.players.prompting.phrasebook import Phrasebook
from mafia_workflow.rules import Event, Kind, Rules
from mafia_workflow.rules.claims import menu

# Chat templates build their control tokens from these brackets, and our quotation marks end a speech.
_DEFUSED = str.maketrans({"<": "‹", ">": "›", "[": "(", "]": ")", '"': "'", "“": "'", "”": "'", "＂": "'"})


def narrate(event: Event, say: Phrasebook, rules: Rules, players: tuple[str, ...]) -> str:
    """One line, or none where the phrasebook leaves this kind of event out."""
    claim = menu(rules, players, players, None).get(event.text) if event.text else None
    text = say.mistake(event.text) if event.kind is Kind.WARNING else event.text.translate(_DEFUSED)
    fields = {
        "day": event.day,
        "player": event.player,
        "target": event.target,
        "text": say.claim(claim) if claim else text,
        "role": say.role(event.role) if event.role else "",
        "players": say.listed(event.players),
        "ballots": say.listed([say("event.ballot", player=by, target=on) for by, on in event.ballots]),
    }
    return " ".join(filter(None, (say(f"event.{key}", **fields) for key in _phrase_keys(event) if key)))


def _phrase_keys(event: Event) -> tuple[str | None, ...]:
    match event.kind:
        case Kind.ROLE:
            return "role", "partners" if event.players else None
        case Kind.TALK if event.text or event.target:
            return "talk" if event.text else None, "proposal" if event.target else None
        case Kind.TALK:
            return ("talk_silent",)
        case Kind.KILL:
            return "kill_ballots" if len(event.ballots) > 1 else None, "kill"
        case _ if event.is_mafia is not None:
            return (f"{event.kind}_{'role' if event.role else 'guilty' if event.is_mafia else 'clear'}",)
        case Kind.DEATH | Kind.SHOT | Kind.VOTED_OUT:
            return event.kind, "revealed" if event.role else None
        case Kind.DAY:
            return "day", "order" if event.players else None
        case Kind.SPEECH | Kind.LAST_WORDS if not event.text:
            return ("silence",)
        case Kind.SPEECH if event.target:
            return ("speech_instead",)
        case Kind.BALLOTS if not event.ballots:
            return ("no_ballots",)
        case Kind.END:
            return (f"end_{event.outcome}",)
        case _:
            return (event.kind,)
