"""Reward and blame. A side is never paid or charged for what it did not cause."""

from mafia_workflow.rules import Ruling, Side
from mafia_workflow.workflow.episode import Episode, Stop

ERROR_PENALTY = 0.1


def rewards(episode: Episode) -> dict[Side, float | None]:
    """For each side that has trainable seats. None means that the game is void for that side."""
    sides = {role.side for role in episode.match.lineup.trainable}
    return {side: _reward(episode, side) for side in Side if side in sides}


def _reward(episode: Episode, side: Side) -> float | None:
    if episode.stop is Stop.VOID:
        return None
    erred = any(
        decision.ruling is Ruling.FORFEITED
        and episode.is_trainable(decision.player)
        and episode.game.roles[decision.player].side is side
        for decision in episode.decisions
    )
    if episode.stop is Stop.POLICY_ERROR:
        return -ERROR_PENALTY if erred else None
    outcome = episode.game.outcome
    return float(outcome is not None and outcome.won_by(side)) - ERROR_PENALTY * erred
