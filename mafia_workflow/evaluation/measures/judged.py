"""Judges' scores on held-out games. Nothing is trained on them."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from statistics import fmean
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.evaluation.measures.counts import Counts, under
from mafia_workflow.evaluation.measures.statistics import mean_interval, wilson_interval
from mafia_workflow.rules import Side
from mafia_workflow.workflow.rewards.judges import Rubric, judge_label
from mafia_workflow.workflow.traces.trace import Trace


def held_out_rubric(names: Sequence[str], key: str, config: Config) -> Rubric:
    return Rubric(dict.fromkeys(names, 1.0), key, config.reward.timeout_seconds)


def counts(traces: Sequence[Trace], side: Side, rubric: Rubric | None) -> list[dict[str, float]]:
    """Of each finished game. A verdict on seats or turns counts as its mean."""
    games: list[dict[str, float]] = [{} for _ in traces]
    all_verdicts = rubric.verdicts([(partial(deepcopy, trace), side) for trace in traces]) if rubric else []
    for game, verdicts in zip(games, all_verdicts, strict=False):
        for name, verdict in verdicts.items():
            if values := [verdict] if isinstance(verdict, float) else list(verdict.values()):
                game |= {f"judged/{judge_label(name)}": 1, f"score/{judge_label(name)}": fmean(values)}
    return games


def scores_in(game: Counts) -> dict[str, float]:
    return {judge: float(game.get(f"score/{judge}", 0)) for judge in under("judged", game)}


def figures(games: Sequence[Counts]) -> dict[str, dict[str, Any]]:
    by_judge: dict[str, list[float]] = defaultdict(list)
    for game in games:
        for judge, score in scores_in(game).items():
            by_judge[judge].append(score)
    return {judge: _figure(scores) for judge, scores in by_judge.items()}


def _figure(scores: Sequence[float]) -> dict[str, Any]:
    """Equal scores show no spread, so they get no interval, unless they answer a question of yes or no."""
    low, high = mean_interval(scores) if len(set(scores)) > 1 else (None, None)
    if set(scores) <= {0, 1}:
        low, high = wilson_interval(fmean(scores), len(scores))
    return {"mean": fmean(scores), "low": low, "high": high, "games": len(scores)}
