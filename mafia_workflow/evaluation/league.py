"""A round robin, rated by the Bradley-Terry model with one strength per player and side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit

from mafia_workflow.evaluation.comparison import report_head
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.measures.record import Record
from mafia_workflow.evaluation.measures.statistics import ALPHA, sign_test
from mafia_workflow.rules import Outcome, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.specs import PlayerSpec

_ELO = 400 / math.log(10)
# A weak prior, which keeps the rating of a player who never loses finite.
_PRIOR_VARIANCE = 16.0
_RESAMPLES = 1000
# With fewer, resampling would give intervals that are far too narrow.
_FEWEST_SEEDS = 20
_TOWN_SCORE = {Outcome.TOWN: 1.0, Outcome.DRAW: 0.5, Outcome.MAFIA: 0.0}


@dataclass(frozen=True)
class League:
    players: Sequence[PlayerSpec]

    def entrants(self, side: Side) -> list[PlayerSpec]:
        return [spec for spec in self.players if spec.plays(side)] or [PlayerSpec.control("random")]

    @property
    def matchups(self) -> list[tuple[PlayerSpec, PlayerSpec]]:
        """Everyone meets everyone on both sides, itself included."""
        return list(product(self.entrants(Side.TOWN), self.entrants(Side.MAFIA)))

    def run(self, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
        scores, matrix = np.full((len(self.matchups), len(seeds)), np.nan), []
        columns = {seed: column for column, seed in enumerate(seeds)}
        for row, (town, mafia) in zip(scores, self.matchups, strict=True):
            record = Record()
            for trace in games.between(town, mafia, seeds):
                record.add(trace, Side.TOWN)
                if trace["stop"] == Stop.FINISHED:
                    row[columns[trace["seed"]]] = _TOWN_SCORE[trace["outcome"]]
            matrix.append({"town": town.label, "mafia": mafia.label} | record.metrics())
        labels = {side: [spec.label for spec in self.entrants(side)] for side in Side}
        ratings = _ratings(scores, labels)
        # Each player's score on each seed, against the opponents that all the players of its side met.
        by_pair = scores.reshape(len(labels[Side.TOWN]), -1, len(seeds))
        points = {
            side: dict(zip(labels[side], totals, strict=True))
            for side, totals in zip(Side, (by_pair.sum(1), (1 - by_pair).sum(0)), strict=True)
        }
        champions = {side: _leader(ratings[side], points[side]) for side in Side}
        if all(spec.plays(side) for spec in self.players for side in Side):
            champion = {"basis": "both sides"} | _leader(_summed(ratings), _summed(points))
        else:
            # A player with one side cannot be ranked against one with two, except on that side.
            side = max(Side, key=lambda side: len(labels[side]))
            champion = {"basis": side.value} | champions[side]
        return report_head("mafia-league", games, seeds) | {
            "ratings": {side: _table(ratings[side], len(seeds)) for side in Side},
            "matrix": matrix,
            "champion": champion,
            "champions": champions,
        }


def _summed(sides: dict[Side, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {label: values + sides[Side.MAFIA][label] for label, values in sides[Side.TOWN].items()}


def _ratings(scores: np.ndarray, labels: dict[Side, list[str]]) -> dict[Side, dict[str, np.ndarray]]:
    """Each rating as an array: the estimate, and then its value in each resampling of the seeds.

    Whole seeds are resampled, because the games of one seed share a deal and are not independent.
    """
    towns, mafias = (len(labels[side]) for side in Side)
    seeds, dice = scores.shape[1], np.random.default_rng(0)
    design = np.hstack([np.repeat(np.eye(towns), mafias, 0), -np.tile(np.eye(mafias), (towns, 1))])
    won, played = np.nan_to_num(scores), ~np.isnan(scores)
    resamples = (np.bincount(dice.integers(seeds, size=seeds), minlength=seeds) for _ in range(_RESAMPLES))
    fits = _ELO * np.array([_fit(design, won @ times, played @ times) for times in (np.ones(seeds), *resamples)])
    by_side = {Side.TOWN: fits[:, :towns], Side.MAFIA: fits[:, towns:]}
    return {
        side: dict(zip(labels[side], (fit - fit.mean(1, keepdims=True)).T, strict=True))
        for side, fit in by_side.items()
    }


def _fit(design: np.ndarray, won: np.ndarray, played: np.ndarray) -> np.ndarray:
    """Newton's method for P(Town wins) = expit(Town's strength - Mafia's strength)."""
    strength, prior = np.zeros(design.shape[1]), np.eye(design.shape[1]) / _PRIOR_VARIANCE
    for _ in range(50):
        chance = expit(design @ strength)
        curvature = design.T * (played * chance * (1 - chance)) @ design + prior
        step = np.linalg.solve(curvature, design.T @ (won - played * chance) - prior @ strength)
        strength += step
        if np.abs(step).max() < 1e-8:
            break
    return strength


def _table(ratings: dict[str, np.ndarray], seeds: int) -> list[dict[str, Any]]:
    rows = []
    for label, values in sorted(ratings.items(), key=lambda item: -item[1][0]):
        low, high = (
            np.quantile(values[1:], [ALPHA / 2, 1 - ALPHA / 2]).tolist() if seeds >= _FEWEST_SEEDS else (None, None)
        )
        rows.append({"player": label, "rating": float(values[0]), "low": low, "high": high})
    return rows


def _leader(ratings: dict[str, np.ndarray], points: dict[str, np.ndarray]) -> dict[str, Any]:
    """The best-rated player, or None if none stands above the rest. Its lead is tested against each rival."""
    best = max(ratings, key=lambda label: ratings[label][0])
    rivals = [label for label in ratings if label != best]
    if not rivals or any(ratings[best][0] - ratings[rival][0] < 1e-6 for rival in rivals):
        return {"player": None, "p_value": None, "established": False}
    # A sign test over the seeds. A comparison with a void game in it is false both ways.
    flips = [(int((points[best] > points[rival]).sum()), int((points[best] < points[rival]).sum())) for rival in rivals]
    p_value = max(sign_test(ahead, behind) if ahead > behind else 1.0 for ahead, behind in flips)
    return {"player": best, "p_value": p_value, "established": p_value < ALPHA}
