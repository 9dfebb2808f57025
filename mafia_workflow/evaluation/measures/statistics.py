"""Win rates and paired differences, with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import NormalDist, fmean, stdev
from typing import Any

from scipy.special import bdtr, stdtr, stdtrit

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_Z_POWER = NormalDist().inv_cdf(0.8)
_SMALLEST_OF_INTEREST = 0.02


def is_established(p_value: float) -> bool:
    """Whether a difference or a lead is *established*. Every report asks here."""
    return p_value < ALPHA


@dataclass(frozen=True)
class Rate:
    """A win rate with its interval. With no games, the rate is None and the interval is everything."""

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
        return is_established(self.p_value)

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
    """Student's interval for the mean. One value has none."""
    if len(values) < 2:
        return None, None
    half = float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - half, fmean(values) + half


def replicates_interval(rates: Sequence[float], games: float) -> tuple[float, float] | tuple[None, None]:
    """The interval of a mean rate over training seeds, each measured on this many games. One seed has none.

    Replicates may agree by luck, and the games are still a sample, so it is at least as wide as Wilson's.
    """
    low, high = mean_interval(rates)
    if low is None or high is None:
        return None, None
    low_over_games, high_over_games = wilson_interval(fmean(rates), games)
    return max(0.0, min(low, low_over_games)), min(1.0, max(high, high_over_games))


def difference_of_means(first: Sequence[float], second: Sequence[float]) -> tuple[float, float, float]:
    """The second's mean less the first's, with Student's interval on their pooled variance. It needs three values."""
    error, freedom = _pooled_error(first, second)
    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    difference = fmean(second) - fmean(first)
    return difference, max(-1.0, difference - half), min(1.0, difference + half)


def _pooled_error(first: Sequence[float], second: Sequence[float]) -> tuple[float, int]:
    """The standard error of a difference of means, and its degrees of freedom."""
    freedom = len(first) + len(second) - 2
    squares = sum((value - fmean(values)) ** 2 for values in (first, second) for value in values)
    return math.sqrt(squares / freedom * (1 / len(first) + 1 / len(second))), freedom


def sign_test(ahead: int, behind: int) -> float:
    """The exact two-sided p-value. On the games that flipped between two players, this is McNemar's test."""
    return min(1.0, 2 * float(bdtr(min(ahead, behind), ahead + behind, 0.5)))


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """The interval for the mean of differences from -1 to 1."""
    centre, error = _adjusted_mean(differences)
    return max(-1.0, centre - _Z * error), min(1.0, centre + _Z * error)


def _adjusted_mean(differences: Sequence[float]) -> tuple[float, float]:
    """The mean and its standard error. As Bonett and Price do, it adds one game won each way."""
    count = len(differences) + 2
    centre = sum(differences) / count
    variance = (sum(each**2 for each in differences) + 2) / count - centre**2
    return centre, math.sqrt(variance / count)


def paired_difference(pairs: Iterable[tuple[bool | None, bool | None]]) -> Difference:
    """Bonett and Price's adjusted interval and the exact McNemar test. A pair with a void game is left out."""
    played = [pair for pair in pairs if None not in pair]
    games, gained, lost = len(played), played.count((False, True)), played.count((True, False))
    if games == 0:
        return Difference(0, 0, 0, None, -1.0, 1.0, 1.0)
    low, high = paired_interval([bool(second) - bool(first) for first, second in played])
    return Difference(games, gained, lost, (gained - lost) / games, low, high, sign_test(gained, lost))


def replicated_difference(first: Sequence[Sequence[bool]], second: Sequence[Sequence[bool]]) -> Difference:
    """The difference of two sets of runs. Each run is its wins, on games that all of them share.

    With replicates, it must hold both over the games and over the training seeds. So the interval covers both,
    and p is the largest of their tests'.
    """
    if len(first) + len(second) == 2 or not first[0]:
        return paired_difference(zip(first[0], second[0], strict=True))
    before, after = (map(fmean, zip(*runs, strict=True)) for runs in (first, second))
    over_games = _over_games([new - old for old, new in zip(before, after, strict=True)])
    rates = [[fmean(run) for run in runs] for runs in (first, second)]
    difference, low, high = difference_of_means(*rates)
    error, freedom = _pooled_error(*rates)
    p_value = 2 * float(stdtr(freedom, -abs(difference) / error)) if error else 0.0
    return replace(
        over_games,
        low=min(low, over_games.low),
        high=max(high, over_games.high),
        p_value=max(p_value, over_games.p_value),
    )


def _over_games(differences: Sequence[float]) -> Difference:
    """From each game's difference in mean wins. The sign test ignores their sizes, so the mean is tested too."""
    gained = sum(each > 0 for each in differences)
    lost = sum(each < 0 for each in differences)
    centre, error = _adjusted_mean(differences)
    p_value = max(sign_test(gained, lost), 2 * NormalDist().cdf(-abs(centre) / error))
    return Difference(len(differences), gained, lost, fmean(differences), *paired_interval(differences), p_value)
