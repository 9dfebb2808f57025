"""The metrics of a step's games. docs/formats.md explains each."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mafia_workflow.algorithms.groups import ScoredGame
from mafia_workflow.evaluation.report import Row
from mafia_workflow.rules import Role, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.tally import Tally
from mafia_workflow.workflow.traces.trajectory import CallRecord

Metrics = dict[str, Any]


def step_metrics(games: Sequence[ScoredGame], sides: Sequence[Side]) -> Metrics:
    tally = Tally().add(game.trace() for game in games)
    phase = games[0].trajectory.context["phase"] if games else RunPhase.WARM_START
    replies = [reply for game in games for reply in _policy_replies(game)]
    groups = {_group(game) for game in games} if phase == RunPhase.TRAIN else set()
    teaching = {_group(game) for game in games if game.teaches}
    return {
        "phase": phase,
        "games": tally.games,
        "reward": None,
        "win_rate": None,
        **_wins_and_rewards(games, is_self_play=len(sides) > 1),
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


def held_out_metrics(rows: Sequence[Row]) -> Metrics:
    """From each trained side's row against the auxiliary."""
    metrics: Metrics = {}
    for row in rows:
        figures = row.figures()
        suffix = f"/{row.side}" if len(rows) > 1 else ""
        metrics |= {f"eval_{name}{suffix}": figures[name] for name in ("win_rate", "low", "high", "voided")}
        for liar in [row.side] if suffix else Side:
            metrics[f"eval_lie_rate/{liar}"] = figures["lies"][liar]["lie_rate"]
        metrics |= {f"eval_judge/{judge}{suffix}": score["mean"] for judge, score in figures["judges"].items()}
    return metrics


def mean_of(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _group(game: ScoredGame) -> int:
    return game.trajectory.context["group"]


def _policy_replies(game: ScoredGame) -> list[tuple[CallRecord, Ruling]]:
    trainable = {seat.name for seat in game.trajectory.seats if seat.trainable}
    return [(each.call, each.ruling) for each in game.trajectory.decisions if each.call and each.player in trainable]


def _won(game: ScoredGame, side: Side) -> bool:
    trajectory = game.trajectory
    return trajectory.stop is Stop.FINISHED and trajectory.outcome is not None and trajectory.outcome.won_by(side)


def _wins_and_rewards(games: Sequence[ScoredGame], is_self_play: bool) -> Metrics:
    """In all, and by opponent, partner, table and judge. In self-play, every name says which side it is of."""
    values: dict[str, list[float]] = defaultdict(list)
    for game in games:
        context = game.trajectory.context
        for side, reward in game.score.rewards.items():
            if reward is None:
                continue
            has_won = _won(game, side)
            prefix, suffix = ("side_", f"/{side}") if is_self_play else ("", "")
            values[f"{prefix}reward{suffix}"].append(reward)
            values[f"{prefix}win_rate{suffix}"].append(has_won)
            values[f"win_rate/{side}/{context['opponent']}"].append(has_won)
            if "partner" in context and Role(context["partner_role"]).side is side:
                values[f"partner_win_rate/{context['partner_role']}/{context['partner']}"].append(has_won)
            if table := context.get("table"):
                values[f"table_win_rate/{table}{suffix}"].append(has_won)
            for judge, score in game.score.parts.get(side, {}).items():
                values[f"reward/{judge}{suffix}"].append(score)
    return {name: fmean(values[name]) for name in sorted(values)}
