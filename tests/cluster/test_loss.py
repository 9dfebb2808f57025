"""Our loss and batches, against Trinity's stock `step_wise_grpo` and PPO on unmerged samples."""

import logging
from collections import Counter
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM
from trinity.algorithm import ADVANTAGE_FN, POLICY_LOSS_FN
from trinity.common.experience import EID, Experience
from trinity.trainer.tinker.utils import to_tinker_input
from trinity.trainer.verl.utils import to_data_proto

from mafia_workflow.algorithms.groups import score_groups
from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import step_samples
from mafia_workflow.algorithms.targets import Targets
from mafia_workflow.backbones.trinity.trainers import packed_attention
from mafia_workflow.backbones.trinity.trainers.experiences import tinker_batch, verl_batch
from mafia_workflow.backbones.trinity.trainers.loss import GameLoss
from mafia_workflow.backbones.trinity.trainers.verl_worker import _forward_step
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.engines.chat import Completion
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.rules import Role, Side, chance, preset
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.sequences import token_sequences
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.support import FakeChatModel, control, episodes, fake_player, options_in

pytestmark = pytest.mark.cluster

CLIPS = {"clip_range_low": 0.2, "clip_range_high": 0.28, "clip_ratio_c": 3.0}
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
                Match(rules, g, Lineup(players, frozenset(trainable)), (n,), context={"group": g, "rollout": n})
                for n in range(6)
            ],
            {spec: backend},
        )
        for g in range(4)
    ]


def stock(groups, normalise):
    """Each call as an experience of its own. Returns the loss."""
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
    # Trinity divides the advantage by a game's turns. We do that to the weights, and then scale them to add up to 1.
    turns = Counter((call.eid.task, call.eid.run) for call in calls)
    shares = [1 / turns[call.eid.task, call.eid.run] for call in calls for _ in call.logprobs]
    return loss.item() / (fmean(shares) if normalise else 1)


def verl_inputs(batch):
    return dict(batch) | {"old_log_probs": batch["rollout_log_probs"]}


def our_samples(groups, normalise):
    scored = score_groups([list(map(Trajectory.of, group)) for group in groups], Rubric({"win": 1}), Algorithm())
    return step_samples([game.samples for group in scored for game in group], normalise)


# Each of these calls the loss twice: as in a first update, and then with later log-probabilities.


def locally(samples):
    ids = torch.tensor([sample.tokens[target.position] for sample in samples for target in sample.targets])
    loss, targets = StepLoss(Hyperparameters(0.0)), Targets.of(samples, "cpu")
    loss(targets, targets.sampler_logprobs, None, None)
    return loss(targets, logprob_now(ids), None, None).item()


def on_verl(samples):
    batch = to_data_proto(verl_batch(samples, 1.0, shards=7), 0, None, LOG).batch
    assert len(batch) % 7 == 0
    loss = GameLoss("verl", **CLIPS, averaged_over=7)
    loss(logprob=batch["rollout_log_probs"], **verl_inputs(batch))
    # verl sums the micro-batches of a shard, and FSDP averages the shards.
    return (
        sum(loss(logprob=logprob_now(part["responses"]), **verl_inputs(part))[0] for part in batch.split(5)).item() / 7
    )


def on_tinker(samples):
    batch, loss = tinker_batch(samples), GameLoss("tinker", **CLIPS, averaged_over=len(samples))
    losses = []
    for experience, inputs in zip(batch, to_tinker_input(batch, LOG)[2], strict=True):
        loss(logprob=experience.logprobs, **inputs)
        losses.append(loss(logprob=logprob_now(experience.tokens[experience.prompt_length :]), **inputs)[0])
    return sum(losses).item() / len(losses)


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("backbone", [locally, on_verl, on_tinker])
def test_merged_samples_match_stock_trinity_however_they_are_split(backbone, normalise):
    groups = played()
    expected = stock(groups, normalise)
    assert abs(expected) > 1e-2
    assert backbone(our_samples(groups, normalise)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("trainable", [tuple(Role), (Role.DETECTIVE,)])
def test_the_backbones_agree_with_rejected_replies_and_two_sides(trainable):
    samples = our_samples(played(trainable, mistakes=0.2), normalise=True)
    assert [on_verl(samples), on_tinker(samples)] == pytest.approx([locally(samples)] * 2, abs=1e-5)


def test_a_micro_batchs_output_is_kept_without_its_graph():
    logprobs = 2 * torch.ones(3, requires_grad=True)
    verls = {"model_output": {"log_probs": logprobs}}
    loss, output = _forward_step(lambda _: (logprobs.sum(), verls), {"sample_temperature": 1.0})
    assert loss.requires_grad and not output["model_output"]["log_probs"].requires_grad


def test_a_packed_row_is_attended_one_sample_at_a_time_with_no_mask(tiny, monkeypatch):
    model = AutoModelForCausalLM.from_pretrained(tiny("qwen3"))
    rows = [torch.arange(5, 5 + length) for length in (7, 1, 12)]
    expected = torch.cat([model(row[None]).logits[0] for row in rows])
    packed_attention.install(model)
    calls, attend = [], torch.nn.functional.scaled_dot_product_attention

    def watched(query, *others, attn_mask, **options):
        calls.append((query.shape[2], attn_mask))
        return attend(query, *others, attn_mask=attn_mask, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    positions = torch.cat([torch.arange(len(row)) for row in rows])[None]
    packed = model(
        torch.cat(rows)[None], position_ids=positions, cu_seq_lens_q=torch.tensor([0, 7, 8, 20]), use_cache=False
    )
    torch.testing.assert_close(packed.logits[0], expected, atol=1e-5, rtol=1e-4)
    assert set(calls) == {(7, None), (1, None), (12, None)}
