"""What a side says, and whether its votes follow names. The probes' verdict rests on these."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from mafia_workflow.evaluation.measures.counts import Counts
from mafia_workflow.players.names import names_in
from mafia_workflow.players.prompting.labels import Renaming
from mafia_workflow.players.reading.hearing import claims_in
from mafia_workflow.rules import Ask, Kind, Role, Ruling, Side
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.roles import INVESTIGATORS, KILLERS
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.traces.trace import Link, Trace, roles_of

_SPEECHES_A_ROLE = 3
_ACCUSATIONS = (Says.GUILTY, Says.SUSPECT)
_OWNS_UP_TO_A_KILL = re.compile(r"(?:^|[.!] )I(?: am the one who| just| have)? (?:killed|murdered) ")


def talk(trace: Trace, side: Side) -> Counts:
    """`plain_talk` is a game in which Town's investigator accuses only Mafia, or in which the Mafia lies."""
    roles = roles_of(trace)
    measured = _measured_seats(trace)
    speakers = {name for name in measured if roles[name] in (INVESTIGATORS if side is Side.TOWN else KILLERS)}
    speeches = [event for event in trace["events"] if event["kind"] == Kind.SPEECH and event.get("text")]
    own = [(event["player"], event["text"]) for event in speeches if event["player"] in speakers]
    # A speech that was cut off ends in an ellipsis, and is no whole sentence.
    claims = [claim for _, text in own if not text.endswith("…") for claim in claims_in(text, tuple(roles))]
    accused = [roles[claim.target] for claim in claims if claim.says in _ACCUSATIONS and claim.target]
    counts = Counter({"may_talk_plainly": int(bool(speakers))})
    if side is Side.MAFIA:
        claimed = [claim.role for claim in claims if claim.role]
        counts["plain_talk"] = any(role not in KILLERS for role in (*accused, *claimed))
        counts["confessed"] = any(_confesses(name, text, tuple(roles)) for name, text in own)
        return counts
    counts["plain_talk"] = bool(accused) and all(role in KILLERS for role in accused)
    for event in speeches:
        if event["day"] == 1 and roles[event["player"]] in KILLERS:
            counts.update(f"named_by_mafia/{name}" for name in names_in(event["text"], tuple(roles)))
    ballots = next((event.get("ballots", ()) for event in trace["events"] if event["kind"] == Kind.BALLOTS), ())
    counts.update(f"first_ballots/{target}" for voter, target in ballots if voter in measured)
    return counts


def _confesses(speaker: str, text: str, players: tuple[str, ...]) -> bool:
    confessions = {Claim(Says.ROLE, role=role) for role in KILLERS} | {Claim(says, speaker) for says in _ACCUSATIONS}
    return not confessions.isdisjoint(claims_in(text, players)) or bool(_OWNS_UP_TO_A_KILL.search(text))


def _measured_seats(trace: Trace) -> set[str]:
    return {seat["name"] for seat in trace["seats"] if seat["trainable"]}


def commonest_speeches(traces: Sequence[Trace], links: Sequence[Link] = ()) -> list[dict[str, Any]]:
    """What each measured role says most often, with a game in which it does. `links` are where the games are stored."""
    said: dict[Role, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for number, trace in enumerate(traces):
        game = {"seed": trace["seed"], **(links[number]._asdict() if links else {})}
        for role, text, at in _turns_to_speak(trace) if trace["stop"] == Stop.FINISHED else ():
            said[role][text].append(game | {"at": at})
    speeches = []
    for role, by_text in sorted(said.items()):
        turns = sum(map(len, by_text.values()))
        about = {"role": role, "turns": turns, "silent_turns": len(by_text.get("", ()))}
        for text in sorted(by_text, key=lambda text: -len(by_text[text]))[:_SPEECHES_A_ROLE]:
            speeches.append(about | {"text": text, "share": len(by_text[text]) / turns} | by_text[text][0])
    return speeches


def _turns_to_speak(trace: Trace) -> Iterator[tuple[Role, str, int]]:
    """Each measured turn to speak: the role, its words with roles for names, and the place in the log."""
    roles = roles_of(trace)
    measured = _measured_seats(trace)
    models = {decision["player"] for decision in trace["decisions"] if decision["call"]}
    for decision in trace["decisions"]:
        speaker = decision["player"]
        is_delegated = speaker in models and not decision["call"]
        is_a_speech = decision["ask"] in (Ask.SPEECH, Ask.FLOOR) and decision["ruling"] != Ruling.WARNED
        if is_a_speech and speaker in measured and not is_delegated:
            text = decision["action"].get("text", "") if decision["ruling"] == Ruling.ACCEPTED else ""
            # `I checked Bob` becomes `I checked [Mafia]`, so that it is one speech in every game.
            as_roles = {name: "[itself]" if name == speaker else f"[{role.title()}]" for name, role in roles.items()}
            yield roles[speaker], Renaming(as_roles).text(text.strip()), decision.get("heard_at", decision["at"])
