"""Rewards that belong to a seat or to a turn, as bonuses on the advantage of the game."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from mafia_workflow.algorithms.advantages import centred
from mafia_workflow.rules import chance
from mafia_workflow.workflow.rewards.judges import Score
from mafia_workflow.workflow.traces.trajectory import Trajectory

_NEGLIGIBLE = 1e-6


def bonuses_of(group: Sequence[Trajectory], scores: Sequence[Score], shuffle: bool) -> list[dict[int, float]]:
    """For each game, by decision. A seat's reward goes to each of its turns."""
    credited = [(place, owner) for place, score in enumerate(scores) for owner in score.credits]
    credited = [(place, owner) for place, owner in credited if _turns(group[place], owner)]
    rewards = [scores[place].credits[owner] for place, owner in credited]
    if shuffle:
        rewards = list(chance.shuffled(rewards, group[0].seed, "credits"))
    kinds = [_kind(group[place], owner) for place, owner in credited]
    bonuses: list[dict[int, float]] = [defaultdict(float) for _ in group]
    for (place, owner), bonus in zip(credited, centred(rewards, kinds), strict=True):
        for number in _turns(group[place], owner):
            bonuses[place][number] += bonus
    return [{number: bonus for number, bonus in game.items() if abs(bonus) > _NEGLIGIBLE} for game in bonuses]


def _turns(game: Trajectory, owner: str | int) -> list[int]:
    """Those that the policy played."""
    trainable = {seat.name for seat in game.seats if seat.trainable}
    turns = enumerate(game.decisions)
    return [at for at, turn in turns if owner in (at, turn.player) and turn.call and turn.player in trainable]


def _kind(game: Trajectory, owner: str | int) -> Hashable:
    """A seat is compared with itself in the group's other games. A turn is, with the same role's same ask that day."""
    if isinstance(owner, str):
        return owner
    turn = game.decisions[owner]
    role = next(seat.role for seat in game.seats if seat.name == turn.player)
    return role, turn.ask, max(1, game.events[turn.at - 1].day)
