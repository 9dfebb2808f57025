from dataclasses import replace

import pytest

from mafia_workflow.algorithms.advantages import grpo
from mafia_workflow.algorithms.groups import score_groups
from mafia_workflow.algorithms.samples import step_samples
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.rules import Side, preset
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.sequences import Target, TokenSequence
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.support import between, control, episodes

UNIT = 0.5 / 0.5**0.5


def game(reward, turns=1, rejected=(), mafia=None):
    def sample(side, turn):
        return TokenSequence("Bob", side, [1, 2], [Target(1, -1.0, None, turn, turn in rejected)])

    rewards = {Side.TOWN: reward} | ({} if mafia is None else {Side.MAFIA: mafia})
    (episode,) = episodes([between(preset(), 0, control("random"), control("random"))])
    sequences = tuple(sample(side, turn) for side in rewards for turn in range(turns))
    return replace(Trajectory.of(episode), outcome_rewards=rewards, sequences=sequences)


def credits(*group):
    (games,) = score_groups([group], Rubric({"win": 1.0}), Algorithm())
    return [[sample.advantage for sample in game.samples] for game in games]


def test_advantage_uses_the_sample_standard_deviation():
    assert grpo([1, 0, 0, 0], (), Side.TOWN) == pytest.approx([1.5, -0.5, -0.5, -0.5], abs=1e-5)


def test_a_2_turn_win_and_a_20_turn_loss_give_a_baseline_of_one_half():
    win, loss = credits(game(1, turns=2), game(0, turns=20))
    assert win + loss == pytest.approx([UNIT] * 2 + [-UNIT] * 20, abs=1e-5)


@pytest.mark.parametrize(("normalise", "shares"), [(False, [2 / 22, 20 / 22]), (True, [0.5, 0.5])])
def test_length_normalisation_gives_a_short_game_the_weight_of_a_long_one(normalise, shares):
    (games,) = score_groups([[game(1, turns=2), game(0, turns=20)]], Rubric({"win": 1.0}), Algorithm())
    samples = step_samples([each.samples for each in games], normalise)
    assert [sum(each.weight for each in samples if each.game == number) for number in (0, 1)] == pytest.approx(shares)


@pytest.mark.parametrize("rewards", [(1, 1, None), (-0.1, -0.1, -0.1), (1, None), (None, None)])
def test_a_group_with_nothing_to_compare_gives_no_advantage(rewards):
    assert credits(*map(game, rewards)) == [[] for _ in rewards]


def test_a_void_game_is_no_part_of_the_baseline_and_one_with_no_decision_is():
    assert credits(game(1), game(0, turns=0), game(None)) == [[pytest.approx(UNIT, abs=1e-5)], [], []]


def test_opposing_sides_never_share_a_baseline():
    assert credits(game(1, mafia=0), game(1, mafia=0)) == [[], []]


def test_a_rejected_reply_counts_only_where_the_advantage_is_negative():
    win, loss = credits(game(1, turns=3, rejected=[0]), game(0, turns=3, rejected=[0]))
    assert (len(win), len(loss)) == (2, 3)


def test_a_group_of_equal_rewards_still_gets_the_kl_term_and_a_void_game_does_not():
    (games,) = score_groups([[game(1), game(1), game(None)]], Rubric({"win": 1.0}), Algorithm(kl_coefficient=0.1))
    assert [[sample.advantage for sample in each.samples] for each in games] == [[0.0], [0.0], []]
    assert not any(each.teaches for each in games)
