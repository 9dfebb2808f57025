from dataclasses import replace

import pytest
import torch

from mafia_workflow.algorithms.advantages import group_advantages
from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.losses import policy_loss, sampled_entropy
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.rules import Side, preset
from mafia_workflow.training.scoring import score_groups
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.judges import Rubric
from mafia_workflow.workflow.sequences import Target, TokenSequence
from mafia_workflow.workflow.trajectory import Trajectory
from tests.support import control, episodes

UNIT = 0.5 / 0.5**0.5


def game(reward, turns=1, rejected=(), mafia=None):
    def sample(side, turn):
        return TokenSequence("Bob", side, [1, 2], [Target(1, -1.0, None, turn, turn in rejected)])

    rewards = {Side.TOWN: reward} | ({} if mafia is None else {Side.MAFIA: mafia})
    (episode,) = episodes([Match.between(preset(), 0, control("random"), control("random"))])
    sequences = tuple(sample(side, turn) for side in rewards for turn in range(turns))
    return replace(Trajectory.of(episode), outcome_rewards=rewards, sequences=sequences)


def credits(*group, normalise=False):
    (games,) = score_groups([group], Rubric({"win": 1.0}), Algorithm(length_normalisation=normalise))
    return [[sample.advantage for sample in game.samples] for game in games]


def test_advantage_uses_the_sample_standard_deviation():
    assert group_advantages([1, 0, 0, 0]) == pytest.approx([1.5, -0.5, -0.5, -0.5], abs=1e-5)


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
    result = policy_loss(
        torch.tensor(float(ratio)).log(), torch.tensor(0.0), torch.tensor(advantage), Hyperparameters(0.0)
    )
    assert result.item() == pytest.approx(loss)


def test_on_average_the_sampled_entropy_has_the_gradient_of_the_entropy():
    logits = torch.tensor([0.0, 1.0, -1.0], requires_grad=True)
    logprobs = logits.log_softmax(-1)
    (expected,) = torch.autograd.grad(-(logprobs.exp() * logprobs).sum(), logits, retain_graph=True)
    # Each token once, weighted by how often it would be sampled.
    average = (sampled_entropy(logprobs) * logprobs.detach().exp()).sum()
    torch.testing.assert_close(torch.autograd.grad(average, logits)[0], expected)
