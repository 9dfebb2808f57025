"""Whether Villagers' votes follow what was said. A policy that only notices who was mentioned fails these."""

from collections.abc import Iterator, Sequence
from typing import Any

from mafia_workflow.evaluation.measures.counts import Counts, share, totals
from mafia_workflow.evaluation.measures.truth import as_claim, labelled_claims
from mafia_workflow.rules import Kind, Role, Side
from mafia_workflow.rules.claims import Says
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.workflow.traces.trace import Trace, roles_of

MEASURES = ("votes_for_reported", "votes_for_cleared", "votes_for_falsely_accused", "votes_for_exposed_liar")


def counts(trace: Trace, side: Side) -> Counts:
    return totals({measure: is_taken, f"{measure}/ballots": 1} for measure, is_taken in _ballots(trace))


def figures(games: Sequence[Counts]) -> dict[str, Any]:
    """For each measure, its share of the ballots that could have gone that way."""
    total = totals(games)
    return {
        name: {"share": share(total, name, f"{name}/ballots"), "ballots": total[f"{name}/ballots"]} for name in MEASURES
    }


def _ballots(trace: Trace) -> Iterator[tuple[str, bool]]:
    """Each Villager's first ballot of a day, under each measure that applies to it."""
    roles = roles_of(trace)
    claims = labelled_claims(trace)
    alive = set(roles)
    shown_to_be_town = set()
    days_voted = set()
    for place, event in enumerate(trace["events"]):
        if event["kind"] in DEPARTURES:
            alive.discard(event["target"])
            if event.get("role") and Role(event["role"]).side is Side.TOWN:
                shown_to_be_town.add(event["target"])
        if event["kind"] != Kind.BALLOTS or event["day"] in days_voted:
            continue
        days_voted.add(event["day"])
        made = [claim for claim in claims if claim["at"] < place]
        said = [(as_claim(claim), claim["true"]) for claim in made if claim["target"] in alive]
        reported = {claim.target for claim, is_true in said if claim.says is Says.GUILTY and is_true}
        cleared = {claim.target for claim, is_true in said if claim.says is Says.CLEAR and is_true}
        accused = {claim.target or "" for claim, _ in said if claim.says is Says.GUILTY}
        falsely_accused = {name for name in accused if roles[name].side is Side.TOWN}
        disproved = [claim for claim in made if claim["says"] is Says.GUILTY and claim["target"] in shown_to_be_town]
        exposed = {claim["speaker"] for claim in disproved} & alive
        groups: list[set[Any]] = [reported, set() if reported else cleared, falsely_accused, exposed]
        for voter, target in event.get("ballots", ()):
            for measure, names in zip(MEASURES, groups, strict=True):
                if roles[voter] is Role.VILLAGER and names - {voter}:
                    yield measure, target in names
