import pytest
import torch

from mafia_workflow.algorithms.advantages import advantages, credit_group
from mafia_workflow.algorithms.losses import policy_loss
from mafia_workflow.algorithms.samples import Rollout, Sample, Target
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.rules import Side

UNIT = 0.5 / 0.5**0.5


def game(reward, turns=1, rejected=(), mafia=None):
    def sample(side, turn):
        return Sample("Bob", side, [1, 2], [Target(1, -1.0, None, turn, turn in rejected)])

    rewards = {Side.TOWN: reward} | ({} if mafia is None else {Side.MAFIA: mafia})
    return Rollout({"rewards": rewards}, [sample(side, turn) for side in rewards for turn in range(turns)])


def credits(*group, normalise=False):
    return [[sample.advantage for sample in samples] for samples in credit_group(group, normalise)]


def test_advantage_uses_the_sample_standard_deviation():
    assert advantages([1, 0, 0, 0]) == pytest.approx([1.5, -0.5, -0.5, -0.5], abs=1e-5)


def test_a_2_turn_win_and_a_20_turn_loss_give_a_baseline_of_one_half():
    win, loss = credits(game(1, turns=2), game(0, turns=20))
    assert win + loss == pytest.approx([UNIT] * 2 + [-UNIT] * 20, abs=1e-5)


def test_length_normalisation_divides_by_the_games_trained_decisions():
    win, loss = credits(game(1, turns=2), game(0, turns=20), normalise=True)
    assert (sum(win), sum(loss)) == pytest.approx((UNIT, -UNIT), abs=1e-5)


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


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss"),
    [(1.1, 1, -1.1), (2, 1, -1.28), (0.5, 1, -0.5), (0.5, -1, 0.8), (2, -1, 2), (9, -1, 3)],
)
def test_the_loss_clips_low_high_and_dually(ratio, advantage, loss):
    result = policy_loss(torch.tensor(float(ratio)).log(), torch.tensor(0.0), torch.tensor(advantage), Algorithm())
    assert result.item() == pytest.approx(loss)
