"""Win rates and paired differences, with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist, fmean, stdev
from typing import Any

from scipy.special import bdtr, stdtrit

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_Z_POWER = NormalDist().inv_cdf(0.8)
_SMALLEST_OF_INTEREST = 0.02


@dataclass(frozen=True)
class Rate:
    """With no games, the rate is None and the interval is everything."""

    wins: int
    games: int
    rate: float | None
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """The second player less the first, over the games that both finished."""

    games: int
    gained: int
    lost: int
    difference: float | None
    low: float
    high: float
    p_value: float

    @property
    def established(self) -> bool:
        return self.p_value < ALPHA

    @property
    def size_to_settle(self) -> float:
        """The observed difference, or the smallest that seems worth looking for."""
        return max(abs(self.difference or 0.0), _SMALLEST_OF_INTEREST)

    @property
    def games_to_settle(self) -> int | None:
        """Games that would find a true difference of that size four times in five (Connor, 1987)."""
        if self.established or not self.games:
            return None
        size = self.size_to_settle
        flips = max((self.gained + self.lost + 2) / (self.games + 2), size)
        needed = (_Z * math.sqrt(flips) + _Z_POWER * math.sqrt(flips - size**2)) ** 2 / size**2 + 1 / size
        return int(float(f"{needed:.2g}"))

    @property
    def verdict(self) -> str:
        if self.difference is None:
            return "no game was finished by both, so nothing is established."
        change = f"{100 * self.difference:+.1f} points (95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f})"
        if self.established:
            return f"{change}, which is established."
        games = self.games_to_settle or 0
        if games <= self.games:
            return (
                f"{change}, which is not established, on games enough to find {100 * self.size_to_settle:.0f} points."
            )
        return (
            f"{change}, which is not established. "
            f"About {games:,} games would settle a difference of {100 * self.size_to_settle:.1f} points."
        )

    def metrics(self) -> dict[str, Any]:
        derived = ("established", "games_to_settle", "verdict")
        return asdict(self) | {name: getattr(self, name) for name in derived}


def win_rate(wins: int, games: int) -> Rate:
    if games == 0:
        return Rate(0, 0, None, 0.0, 1.0)
    return Rate(wins, games, wins / games, *wilson_interval(wins / games, games))


def wilson_interval(share: float, size: float) -> tuple[float, float]:
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * math.sqrt(size * share * (1 - share) + _Z**2 / 4) / (size + _Z**2)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def mean_interval(values: Sequence[float]) -> tuple[float, float] | tuple[None, None]:
    """Student's. One value has none."""
    if len(values) < 2:
        return None, None
    half = float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - half, fmean(values) + half


def difference_of_means(first: Sequence[float], second: Sequence[float]) -> tuple[float, float, float]:
    """The second's mean less the first's, with Student's interval on their pooled variance. It needs three values."""
    freedom = len(first) + len(second) - 2
    squares = sum((value - fmean(values)) ** 2 for values in (first, second) for value in values)
    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * math.sqrt(squares / freedom * (1 / len(first) + 1 / len(second)))
    difference = fmean(second) - fmean(first)
    return difference, max(-1.0, difference - half), min(1.0, difference + half)


def sign_test(ahead: int, behind: int) -> float:
    """The exact two-sided p-value. On the games that flipped between two players, this is McNemar's test."""
    return min(1.0, 2 * float(bdtr(min(ahead, behind), ahead + behind, 0.5)))


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """For the mean of differences from -1 to 1. As Bonett and Price do, it adds one game won each way."""
    count = len(differences) + 2
    centre = sum(differences) / count
    variance = (sum(each**2 for each in differences) + 2) / count - centre**2
    half = _Z * math.sqrt(variance / count)
    return max(-1.0, centre - half), min(1.0, centre + half)


def paired_difference(pairs: Iterable[tuple[bool | None, bool | None]]) -> Difference:
    """Bonett and Price's adjusted interval and the exact McNemar test. A pair with a void game is left out."""
    played = [pair for pair in pairs if None not in pair]
    games, gained, lost = len(played), played.count((False, True)), played.count((True, False))
    if games == 0:
        return Difference(0, 0, 0, None, -1.0, 1.0, 1.0)
    low, high = paired_interval([bool(second) - bool(first) for first, second in played])
    return Difference(games, gained, lost, (gained - lost) / games, low, high, sign_test(gained, lost))
