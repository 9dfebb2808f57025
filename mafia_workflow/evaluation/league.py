"""A round robin, rated by the Bradley-Terry model with one strength per player and side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import expit

from mafia_workflow.evaluation.comparison import report_head
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.measures.statistics import ALPHA, is_established, sign_test
from mafia_workflow.evaluation.report import Row
from mafia_workflow.rules import Rules, Side
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.specs import PlayerSpec

_ELO = 400 / math.log(10)
# A weak prior, which keeps the rating of a player who never loses finite.
_PRIOR_VARIANCE = 16.0
_RESAMPLES = 1000
# With fewer, resampling would give intervals that are far too narrow.
_FEWEST_SEEDS = 20

# An array for each player, by its label.
_ByPlayer = dict[str, np.ndarray]


@dataclass(frozen=True)
class League:
    players: Sequence[PlayerSpec]

    def entrants(self, side: Side) -> list[PlayerSpec]:
        return [spec for spec in self.players if spec.plays(side)] or [PlayerSpec.control("random")]

    @property
    def matchups(self) -> list[tuple[PlayerSpec, PlayerSpec]]:
        """Everyone meets everyone on both sides, itself included."""
        return list(product(self.entrants(Side.TOWN), self.entrants(Side.MAFIA)))

    def lineups(self, rules: Rules) -> list[Lineup]:
        return [Lineup.of(rules, {Side.TOWN: town, Side.MAFIA: mafia}) for town, mafia in self.matchups]

    def run(self, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
        rows = [Row.of(lineup, games.of(lineup, seeds)) for lineup in self.lineups(games.config.game_rules)]
        matrix = [
            {"town": town.label, "mafia": mafia.label} | row.results()
            for (town, mafia), row in zip(self.matchups, rows, strict=True)
        ]
        scores = np.array([column(row, "won", seeds) + column(row, "draws", seeds) / 2 for row in rows])
        labels = {side: [spec.label for spec in self.entrants(side)] for side in Side}
        ratings, errors = _ratings(scores, labels)
        # Each player's score on each seed, against the opponents that all the players of its side met.
        by_pair = scores.reshape(len(labels[Side.TOWN]), -1, len(seeds))
        points = {
            side: dict(zip(labels[side], totals, strict=True))
            for side, totals in zip(Side, (by_pair.sum(1), (1 - by_pair).sum(0)), strict=True)
        }
        champions = {side: champion_of(_estimates(ratings[side]), points[side]) for side in Side}
        if all(spec.plays(side) for spec in self.players for side in Side):
            champion = {"basis": "both sides"} | champion_of(_estimates(_summed(ratings)), _summed(points))
        else:
            # A player with one side cannot be ranked against one with two, except on that side.
            side = max(Side, key=lambda side: len(labels[side]))
            champion = {"basis": side.value} | champions[side]
        return report_head("mafia-league", games, seeds) | {
            "ratings": {side: _table(ratings[side], errors[side], len(seeds)) for side in Side},
            "matrix": matrix,
            "champion": champion,
            "champions": champions,
        }


def column(row: Row, count: str, seeds: Sequence[int]) -> np.ndarray:
    """One count of each seed's game, with NaN for a void game."""
    games = (row.games[seed, ""] for seed in seeds)
    return np.array([counts.get(count, 0) if counts else np.nan for counts in games], dtype=float)


def _summed(sides: dict[Side, _ByPlayer]) -> _ByPlayer:
    return {label: values + sides[Side.MAFIA][label] for label, values in sides[Side.TOWN].items()}


def _estimates(ratings: _ByPlayer) -> dict[str, float]:
    return {label: float(values[0]) for label, values in ratings.items()}


def _ratings(
    scores: np.ndarray, labels: dict[Side, list[str]]
) -> tuple[dict[Side, _ByPlayer], dict[Side, dict[str, float]]]:
    """Each player's rating from its side's mean, and the standard error that the fit gives it.

    A rating is an array: the estimate, and then its value in each resampling of the seeds.
    Whole seeds are resampled, because the games of one seed share a deal and are not independent.
    """
    towns, mafias = (len(labels[side]) for side in Side)
    seeds = scores.shape[1]  # scores is [matchup, seed]
    dice = np.random.default_rng(0)
    design = np.hstack([np.repeat(np.eye(towns), mafias, 0), -np.tile(np.eye(mafias), (towns, 1))])
    won = np.nan_to_num(scores)
    played = ~np.isnan(scores)
    resamples = (np.bincount(dice.integers(seeds, size=seeds), minlength=seeds) for _ in range(_RESAMPLES))
    fits = np.array([_fit(design, won @ times, played @ times) for times in (np.ones(seeds), *resamples)])
    covariance = np.linalg.inv(_curvature(design, played.sum(1), fits[0]))
    ratings, errors = {}, {}
    for side, columns in {Side.TOWN: slice(towns), Side.MAFIA: slice(towns, None)}.items():
        count = len(labels[side])
        from_the_mean = _ELO * (np.eye(count) - 1 / count)  # [player, player]
        variances = np.diag(from_the_mean @ covariance[columns, columns] @ from_the_mean)
        ratings[side] = dict(zip(labels[side], from_the_mean @ fits[:, columns].T, strict=True))
        errors[side] = dict(zip(labels[side], np.sqrt(variances).tolist(), strict=True))
    return ratings, errors


def _fit(design: np.ndarray, won: np.ndarray, played: np.ndarray) -> np.ndarray:
    """Newton's method for P(Town wins) = expit(Town's strength - Mafia's strength)."""
    strength = np.zeros(design.shape[1])
    for _ in range(50):
        slope = design.T @ (won - played * expit(design @ strength)) - strength / _PRIOR_VARIANCE
        step = np.linalg.solve(_curvature(design, played, strength), slope)
        strength += step
        if np.abs(step).max() < 1e-8:
            break
    return strength


def _curvature(design: np.ndarray, played: np.ndarray, strength: np.ndarray) -> np.ndarray:
    chance = expit(design @ strength)
    return design.T * (played * chance * (1 - chance)) @ design + np.eye(len(strength)) / _PRIOR_VARIANCE


def _table(ratings: _ByPlayer, errors: Mapping[str, float], seeds: int) -> list[dict[str, Any]]:
    """The ratings with their intervals, the best first. A side's only entrant is its mean, and has no interval."""
    rows = []
    for label, values in sorted(ratings.items(), key=lambda item: -item[1][0]):
        rating = float(values[0])
        row = {"player": label, "rating": rating, "low": None, "high": None}
        if seeds >= _FEWEST_SEEDS and len(ratings) > 1:
            low, high = np.quantile(values[1:], [ALPHA / 2, 1 - ALPHA / 2]).tolist()
            # Where every seed went the same way, so does every resampling. The fit still knows how little that says.
            half = NormalDist().inv_cdf(1 - ALPHA / 2) * errors[label]
            row |= {"low": min(low, rating - half), "high": max(high, rating + half)}
        rows.append(row)
    return rows


def champion_of(ratings: Mapping[str, float], points: _ByPlayer) -> dict[str, Any]:
    """The best-rated player as `leader`, and as `player` too if its lead over each rival is established.

    `points` holds each player's score on each seed.
    """
    best = max(ratings, key=lambda label: ratings[label])
    rivals = [label for label in ratings if label != best]
    if not rivals or any(ratings[best] - ratings[rival] < 1e-6 for rival in rivals):
        return {"player": None, "leader": None, "p_value": None, "established": False}
    # A sign test over the seeds. A comparison with a void game in it is false both ways.
    flips = [(int((points[best] > points[rival]).sum()), int((points[best] < points[rival]).sum())) for rival in rivals]
    p_value = max(sign_test(ahead, behind) if ahead > behind else 1.0 for ahead, behind in flips)
    established = is_established(p_value)
    return {"player": best if established else None, "leader": best, "p_value": p_value, "established": established}
