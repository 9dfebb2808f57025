import numpy as np
import pytest
from scipy.stats import binomtest

from mafia_workflow.evaluation.measures.statistics import paired_difference, win_rate
from mafia_workflow.rules import Outcome, preset
from tests.support import scripted_game

TRIALS = 3000


def pairs(dice, games, gained, lost, both):
    counts = dice.multinomial(games, [gained, lost, both, 1 - gained - lost - both])
    kinds = [(False, True), (True, False), (True, True), (False, False)]
    return [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]


@pytest.mark.parametrize("value", [7 / 15, 0.53495, 137 / 225, 1 / 12, 1 / 32])
@pytest.mark.parametrize("games", [100, 1000])
def test_a_win_rates_interval_covers_the_exact_value_about_95_times_in_100(value, games):
    rates = (win_rate(int(wins), games) for wins in np.random.default_rng(0).binomial(games, value, TRIALS))
    assert 0.93 <= np.mean([rate.low <= value <= rate.high for rate in rates]) <= 0.975


@pytest.mark.slow
def test_on_real_games_the_intervals_cover_and_equal_players_are_rarely_told_apart():
    rules, blocks, size = preset(discussion_rounds=1), 150, 40

    def wins(town, mafia="random"):
        outcomes = [scripted_game(rules, seed, town, mafia).outcome for seed in range(blocks * size)]
        return np.reshape([outcome is Outcome.TOWN for outcome in outcomes], (blocks, size)).tolist()

    # Random Town ignores what is said, so against an assassin it is the same player with other luck.
    base, better, equal = wins("random"), wins("reveal"), wins("babble", "assassin")
    rates = [win_rate(sum(block), size) for block in better]
    gains = [paired_difference(zip(*both, strict=True)) for both in zip(base, better, strict=True)]
    assert np.mean([rate.low <= 137 / 225 <= rate.high for rate in rates]) >= 0.9
    assert np.mean([gain.low <= 137 / 225 - 7 / 15 <= gain.high for gain in gains]) >= 0.9
    nulls = [paired_difference(zip(*both, strict=True)) for both in zip(base, equal, strict=True)]
    assert sum(null.gained + null.lost for null in nulls) > blocks
    assert np.mean([null.established for null in nulls]) <= 0.06


@pytest.mark.parametrize(("games", "gained", "lost"), [(32, 0.2, 0.1), (300, 0.16, 0.02), (300, 0.25, 0.25)])
def test_a_differences_interval_covers_about_95_times_in_100(games, gained, lost):
    dice = np.random.default_rng(0)
    found = [paired_difference(pairs(dice, games, gained, lost, 0.3)) for _ in range(TRIALS)]
    assert 0.935 <= np.mean([d.low <= gained - lost <= d.high for d in found]) <= 0.975


@pytest.mark.parametrize("games", [20, 300])
def test_equal_players_are_called_different_at_most_5_times_in_100(games):
    dice = np.random.default_rng(0)
    assert np.mean([paired_difference(pairs(dice, games, 0.25, 0.25, 0.2)).established for _ in range(TRIALS)]) <= 0.05


def test_the_p_value_is_the_exact_binomial_one_and_void_games_are_left_out():
    found = paired_difference([(False, True)] * 9 + [(True, False)] * 2 + [(True, True), (None, True), (False, None)])
    assert (found.games, found.gained, found.lost) == (12, 9, 2)
    assert found.p_value == pytest.approx(binomtest(9, 11).pvalue)


def test_the_games_that_would_settle_it_do_so_about_four_times_in_five():
    unsure = paired_difference([(False, True)] * 20 + [(True, False)] * 12 + [(True, True)] * 68)
    assert "not established" in unsure.verdict and f"About {unsure.games_to_settle} games" in unsure.verdict
    dice = np.random.default_rng(0)
    again = [paired_difference(pairs(dice, unsure.games_to_settle, 0.2, 0.12, 0.3)) for _ in range(1000)]
    assert 0.75 <= np.mean([found.established for found in again]) <= 0.87
