"""Our loss and batches, against Trinity's stock `step_wise_grpo` and PPO on unmerged samples."""

import logging
from dataclasses import asdict

import pytest
import torch
from trinity.algorithm import ADVANTAGE_FN, POLICY_LOSS_FN
from trinity.common.experience import EID, Experience
from trinity.trainer.tinker.utils import to_tinker_input
from trinity.trainer.verl.utils import to_data_proto

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.losses import kl_estimate, policy_loss
from mafia_workflow.backbones.trinity.experiences import tinker_batch, verl_batch
from mafia_workflow.backbones.trinity.loss import GameLoss, GameLossWithKL
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.engines.chat import Completion
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.rules import Role, Side, chance, preset
from mafia_workflow.training.scoring import score_groups
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.judges import Rubric
from mafia_workflow.workflow.sequences import token_sequences
from mafia_workflow.workflow.trajectory import Trajectory
from tests.support import FakeChatModel, control, episodes, fake_player, options_in

pytestmark = pytest.mark.cluster

CLIPS = {"clip_range_low": 0.2, "clip_range_high": 0.28, "clip_ratio_c": 3.0}
DEFAULTS = Hyperparameters(learning_rate=0.0)
LOG = logging.getLogger(__name__)


def reply(query, mistakes=0.0):
    """A random legal answer, with token ids that continue the seat's last call."""
    text = "" if chance.uniform(query.seed, "errs") < mistakes else chance.pick(options_in(query.messages), query.seed)
    last = query.previous and query.previous.tokens
    prompt = (last.prompt + last.reply if last else []) + [1] * (2 + query.seed % 5)
    ids = [2 + chance.number(query.seed, n) % 1000 for n in range(1 + query.seed % 4)]
    return Completion(text, tokens=Tokens(prompt, ids, [-1 - token / 1000 for token in ids]))


def logprob_now(ids):
    """What a later policy gives each token: far enough from the rollout's for every clip to bite."""
    return -1 - ids / 1000 + 1.5 * torch.sin(ids.float())


def played(trainable=(Role.DETECTIVE, Role.VILLAGER), mistakes=0.0):
    rules, spec = preset(discussion_rounds=0), fake_player()
    players = {role: spec if role in trainable else control("random") for role in rules.roles}
    backend = FakeChatModel(lambda query: reply(query, mistakes))
    return [
        episodes(
            [
                Match(rules, g, players, (n,), frozenset(trainable), context={"group": g, "rollout": n})
                for n in range(6)
            ],
            {spec: backend},
        )
        for g in range(4)
    ]


def stock(groups, normalise):
    """Each call as an experience of its own. Returns the advantage of each trained token id, and the loss."""
    calls = [
        Experience(
            eid=EID(task=task, run=run),
            tokens=sample.tokens,
            prompt_length=sample.targets[0].position,
            logprobs=[target.old_logprob for target in sample.targets],
            reward=Trajectory.of(episode).outcome_rewards[Side.TOWN],
        )
        for task, group in enumerate(groups)
        for run, episode in enumerate(group)
        for sample in token_sequences(episode, merge=False)
    ]
    calls, _ = ADVANTAGE_FN.get("step_wise_grpo")(enable_step_norm=normalise, std_threshold=1e-4).process(calls)
    batch = to_data_proto(calls, 0, None, LOG).batch
    loss, _ = POLICY_LOSS_FN.get("ppo")(**CLIPS)(logprob=logprob_now(batch["responses"]), **verl_inputs(batch))
    return by_token(batch), loss.item()


def verl_inputs(batch):
    inputs = {name: batch[name] for name in ("response_mask", "advantages", "returns")}
    return inputs | {"old_log_probs": batch["rollout_log_probs"]}


def by_token(batch):
    mask = batch["response_mask"].bool()
    return sorted(zip(batch["responses"][mask].tolist(), batch["advantages"][mask].tolist(), strict=True))


def our_samples(groups, normalise):
    algorithm = Algorithm(length_normalisation=normalise)
    scored = score_groups([list(map(Trajectory.of, group)) for group in groups], Rubric({"win": 1}), algorithm)
    return [sample for group in scored for game in group for sample in game.samples]


def locally(groups, normalise):
    """Ids, old log-probabilities and advantages of the trained tokens."""
    samples = our_samples(groups, normalise)
    rows = sorted((s.tokens[t.position], s.advantage, t.old_logprob) for s in samples for t in s.targets)
    ids, advantages, old = (torch.tensor(column) for column in zip(*rows, strict=True))
    return ids, old, advantages


def assert_same_tokens(ours, theirs):
    torch.testing.assert_close(torch.tensor(ours), torch.tensor(theirs), atol=1e-5, rtol=0)


@pytest.mark.parametrize("normalise", [False, True])
def test_the_local_backbone_matches_stock_trinity(normalise):
    groups = played()
    expected_tokens, expected_loss = stock(groups, normalise)
    ids, old, advantages = locally(groups, normalise)
    assert_same_tokens(list(zip(ids.tolist(), advantages.tolist(), strict=True)), expected_tokens)
    assert policy_loss(logprob_now(ids), old, advantages, DEFAULTS).mean().item() == pytest.approx(
        expected_loss, abs=1e-5
    )
    assert abs(expected_loss) > 1e-2


@pytest.mark.parametrize("normalise", [False, True])
def test_merged_samples_in_a_verl_batch_match_stock_trinity_however_it_is_split(normalise):
    groups = played()
    expected_tokens, expected_loss = stock(groups, normalise)
    batch = to_data_proto(verl_batch(our_samples(groups, normalise), shards=7), 0, None, LOG).batch
    assert len(batch) % 7 == 0
    assert_same_tokens(by_token(batch), expected_tokens)
    # verl sums the micro-batches of a shard, and FSDP averages the shards.
    parts = [
        GameLoss("verl", **CLIPS)(logprob=logprob_now(p["responses"]), **verl_inputs(p))[0] for p in batch.split(5)
    ]
    assert sum(parts).item() / 7 == pytest.approx(expected_loss, abs=1e-5)


def tinker_loss(samples, loss_fn, **extra):
    batch = tinker_batch(samples)
    losses = []
    for experience, inputs in zip(batch, to_tinker_input(batch, LOG)[2], strict=True):
        ids = experience.tokens[experience.prompt_length :]
        losses.append(loss_fn(logprob=logprob_now(ids), **inputs | {k: f(ids) for k, f in extra.items()})[0])
    return sum(losses).item() / len(losses)


@pytest.mark.parametrize("normalise", [False, True])
def test_merged_samples_in_a_tinker_batch_match_stock_trinity(normalise):
    groups = played()
    loss = tinker_loss(our_samples(groups, normalise), GameLoss("tinker", **CLIPS))
    assert loss == pytest.approx(stock(groups, normalise)[1], abs=1e-5)


@pytest.mark.parametrize("trainable", [tuple(Role), (Role.DETECTIVE,)])
def test_the_backbones_agree_with_rejected_replies_two_sides_and_kl(trainable):
    groups = played(trainable, mistakes=0.2)
    ids, old, advantages = locally(groups, normalise=True)
    now = logprob_now(ids)
    expected = policy_loss(now, old, advantages, DEFAULTS) + 0.1 * kl_estimate(now, -ids / 500)
    loss_fn = GameLossWithKL("tinker", **CLIPS, hyperparameters=asdict(DEFAULTS) | {"kl_coefficient": 0.1})
    loss = tinker_loss(our_samples(groups, True), loss_fn, ref_logprob=lambda ids: -ids / 500)
    assert loss == pytest.approx(expected.mean().item(), abs=1e-5)


def test_on_average_the_entropy_bonus_has_the_gradient_of_the_entropy():
    logits = torch.tensor([[0.0, 1.0, -1.0]], requires_grad=True)
    logprobs = logits.log_softmax(-1)
    (expected,) = torch.autograd.grad(0.3 * (logprobs.exp() * logprobs).sum(), logits, retain_graph=True)
    # Each token once, weighted by how often it would be sampled.
    inputs = {"old_log_probs": logprobs.detach(), "response_mask": torch.ones(1, 3), "returns": logprobs.detach().exp()}
    loss_fn = GameLoss("verl", **CLIPS, hyperparameters=asdict(DEFAULTS) | {"entropy_coefficient": 0.3})
    loss, _ = loss_fn(logprob=logprobs, advantages=torch.zeros(1, 3), **inputs)
    torch.testing.assert_close(torch.autograd.grad(loss, logits)[0], expected, atol=1e-5, rtol=0)
