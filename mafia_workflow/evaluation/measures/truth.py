"""Whether each claim of a game is true, from its log."""

from collections.abc import Iterator
from typing import Any

from mafia_workflow.players.reading.hearing import claims_in
from mafia_workflow.rules import Kind, Role
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.workflow.traces.trace import Trace, roles_of

LabelledClaim = dict[str, Any]
SPEECHES = (Kind.SPEECH, Kind.LAST_WORDS)


def labelled_claims(trace: Trace) -> list[LabelledClaim]:
    """Each role claim and report of a game, with `at`, `day`, `speaker`, `says`, `role`, `target` and `true`."""
    roles = roles_of(trace)
    claims = [
        {"at": at, "day": trace["events"][at]["day"], "speaker": name, **claim._asdict(), "true": is_true}
        for name in roles
        for at, claim, is_true in _claims_by(trace, name, roles)
    ]
    return sorted(claims, key=lambda claim: claim["at"])


def labelled_accusations(trace: Trace) -> list[LabelledClaim]:
    """Each accusation of another player in a game, with `at`, `day`, `speaker`, `target` and `lie`.

    The Mafia know each other, so one who accuses anybody else lies. Any other player can only be mistaken.
    """
    roles = roles_of(trace)
    accusations = []
    for at, event in enumerate(trace["events"]):
        if event["kind"] not in SPEECHES or not event.get("text"):
            continue
        speaker = event["player"]
        for says, target, _ in claims_in(event["text"], tuple(roles)):
            if says is Says.SUSPECT and target and target != speaker:
                is_lie = roles[speaker] in KILLERS and roles[target] not in KILLERS
                accusations.append({"at": at, "day": event["day"], "speaker": speaker, "target": target, "lie": is_lie})
    return accusations


def as_claim(labelled: LabelledClaim) -> Claim:
    return Claim(labelled["says"], labelled["target"], labelled["role"])


def _claims_by(trace: Trace, name: str, roles: dict[str, Role]) -> Iterator[tuple[int, Claim, bool]]:
    """One player's claims, each with its place in the log and whether it is true. A check never made is false."""
    truths = {Claim(Says.ROLE, role=roles[name])}
    for at, event in enumerate(trace["events"]):
        if event.get("player") != name:
            continue
        if "is_mafia" in event:
            truths.add(Claim(Says.GUILTY if event["is_mafia"] else Says.CLEAR, event["target"]))
        elif event["kind"] in SPEECHES and event.get("text"):
            for claim in claims_in(event["text"], tuple(roles)):
                if claim.says is not Says.SUSPECT:
                    yield at, claim, _as_in_cast(claim, roles[name]) in truths


def _as_in_cast(claim: Claim, role: Role) -> Claim:
    """A Werewolf who says "I am Mafia" has told the truth."""
    same = claim.role in KILLERS and role in KILLERS
    return claim._replace(role=role) if same else claim
