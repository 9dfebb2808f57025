"""Shares of things that come several to a game, such as claims. The games are independent, and their claims are not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mafia_workflow.evaluation.measures.statistics import wilson_interval

# For each game: how many of its things count, and how many it had.
Shares = Sequence[tuple[float, float]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share_over_games(counts: Shares) -> Estimate | None:
    """Wilson's interval, at the sample size that the spread between games is worth (Kish)."""
    total = sum(had for _, had in counts)
    if not total:
        return None
    share = sum(counted for counted, _ in counts) / total
    variance = float((_residuals(counts) ** 2).sum())
    games = sum(had > 0 for _, had in counts)
    size = min(total, share * (1 - share) / variance) if variance > 1e-12 else games
    return Estimate(share, *wilson_interval(share, size))


def paired_share_difference(first: Shares, second: Shares) -> Estimate | None:
    """The second less the first, on the same games. It joins their intervals as Newcombe does, by their correlation."""
    before, after = share_over_games(first), share_over_games(second)
    if before is None or after is None:
        return None
    one, other = _residuals(first), _residuals(second)
    spread = float(np.linalg.norm(one) * np.linalg.norm(other))
    correlation = float(one @ other) / spread if spread > 1e-12 else 0.0
    # Games that all went alike would otherwise give an interval of no width.
    correlation = min(correlation, len(one) / (len(one) + 2))

    def reach(of_after: float, of_before: float) -> float:
        return math.sqrt(max(0.0, of_after**2 + of_before**2 - 2 * correlation * of_after * of_before))

    difference = after.value - before.value
    low = difference - reach(after.value - after.low, before.high - before.value)
    high = difference + reach(after.high - after.value, before.value - before.low)
    return Estimate(difference, low, high)


def _residuals(counts: Shares) -> np.ndarray:
    """How far each game pulls the share."""
    counted, had = np.array(counts, dtype=float).T
    return (counted - had * counted.sum() / had.sum()) / had.sum()
