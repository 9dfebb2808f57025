"""The metrics of a step's games. docs/formats.md explains each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from mafia_workflow.algorithms.groups import ScoredGame
from mafia_workflow.rules import Role, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.tally import Tally
from mafia_workflow.workflow.traces.trajectory import CallRecord

Metrics = dict[str, Any]


def step_metrics(games: Sequence[ScoredGame]) -> Metrics:
    tally = Tally().add(game.trace() for game in games)
    phase = games[0].trajectory.context["phase"] if games else RunPhase.WARM_START
    replies = [reply for game in games for reply in _policy_replies(game)]
    groups = {_group(game) for game in games} if phase == RunPhase.TRAIN else set()
    teaching = {_group(game) for game in games if game.teaches}
    return {
        "phase": phase,
        "games": tally.games,
        "reward": mean_of([reward for _, _, reward in _results(games)]),
        "win_rate": win_rate_of(games),
        **_breakdown(games),
        "illegal_rate": mean_of([ruling != Ruling.ACCEPTED for _, ruling in replies]),
        "reply_entropy": mean_of([-(call.logprob or 0.0) for call, _ in replies]) if phase == RunPhase.TRAIN else None,
        "groups": len(groups),
        "groups_dropped": len(groups - teaching),
        "voided": tally.voided,
        "unjudged": sum(game.score.is_unjudged for game in games),
        "ended_by_error": tally.ended_by_error,
        "forfeits": tally.forfeits,
        "model_calls": tally.model_calls,
        "prompt_tokens": tally.prompt_tokens,
        "reply_tokens": tally.reply_tokens,
    }


def win_rate_of(games: Sequence[ScoredGame]) -> float | None:
    return mean_of([_won(game, side) for game, side, _ in _results(games)])


def mean_of(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _group(game: ScoredGame) -> int:
    return game.trajectory.context["group"]


def _policy_replies(game: ScoredGame) -> list[tuple[CallRecord, Ruling]]:
    trainable = {seat.name for seat in game.trajectory.seats if seat.trainable}
    return [(each.call, each.ruling) for each in game.trajectory.decisions if each.call and each.player in trainable]


def _results(games: Sequence[ScoredGame]) -> Iterator[tuple[ScoredGame, Side, float]]:
    """Each game, with each side that it counts for and that side's reward."""
    for game in games:
        for side, reward in game.score.rewards.items():
            if reward is not None:
                yield game, side, reward


def _won(game: ScoredGame, side: Side) -> bool:
    trajectory = game.trajectory
    return trajectory.stop is Stop.FINISHED and trajectory.outcome is not None and trajectory.outcome.won_by(side)


def _breakdown(games: Sequence[ScoredGame]) -> Metrics:
    """Wins by opponent, partner and table, and each judge's score."""
    values: dict[str, list[float]] = defaultdict(list)
    for game, side, _ in _results(games):
        context = game.trajectory.context
        values[f"win_rate/{side}/{context['opponent']}"].append(_won(game, side))
        if "partner" in context and Role(context["partner_role"]).side is side:
            values[f"partner_win_rate/{context['partner_role']}/{context['partner']}"].append(_won(game, side))
        if table := context.get("table"):
            values[f"table_win_rate/{table}"].append(_won(game, side))
        for judge, score in game.score.parts.get(side, {}).items():
            values[f"reward/{judge}"].append(score)
    return {name: fmean(values[name]) for name in sorted(values)}
