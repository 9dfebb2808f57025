"""The chances with which each vote of a game was drawn, where they are known."""

from collections.abc import Mapping
from typing import NamedTuple

from mafia_workflow.rules import Ask
from mafia_workflow.workflow.episode import Episode

# By the player voted for. None is an abstention.
Chances = Mapping[str | None, float]


class VoteChances(NamedTuple):
    of_targets: Chances
    # Whether the voter wrote anything before its answer.
    follow_reasoning: bool


def vote_chances(episode: Episode) -> dict[int, VoteChances]:
    """By decision. They are known for a model of ours that was held to the legal answers."""
    known = {}
    for number, decision in enumerate(episode.decisions):
        call = decision.call
        if call and call.completion.choice_chances and decision.ask in (Ask.VOTE, Ask.RUNOFF):
            of_targets = dict(zip(call.choice_targets, call.completion.choice_chances, strict=True))
            known[number] = VoteChances(of_targets, follow_reasoning=call.completion.choice_start > 0)
    return known
