"""The whole loss, written again in plain PyTorch from whole sequences, for the learners to be compared with."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from mafia_workflow.algorithms.samples import Source, step_samples
from tests.training.lab import label_samples, samples

SETTINGS = ["algorithm.kl_coefficient=0.3", "algorithm.entropy_coefficient=0.2", "algorithm.listening_coefficient=0.4"]
SETTINGS += ["algorithm.policy_coefficient=0.7", "model.temperature=0.8", "algorithm.length_normalisation=true"]
# A first update this large takes the second's ratios beyond the clips. Nothing else is clipped.
SETTINGS += ["algorithm.updates_per_step=2", "algorithm.learning_rate=1e-2", "algorithm.max_grad_norm=1000"]
SETTINGS += ["algorithm.dual_clip=1.6"]
LEARNING_RATE = 1e-2


def mixed_step(lab, merge=True, most=None):
    """Three games, with labels, a turn that has its own reward, and a sampler that was off by up to a factor of 3."""
    episodes = lab.episodes()
    games = []
    for place in range(3):
        alone = [episodes[place]] * 3
        own = samples(alone, merge)
        own = own[place * len(own) // 3 : (place + 1) * len(own) // 3][:most]
        own[0] = replace(own[0], bonuses={own[0].targets[0].decision: 0.8})
        own = [replace(each, targets=[_mis_sampled(target) for target in each.targets]) for each in own]
        # A tiny model's text is mostly illegal, and a rejected reply would make no label.
        accepted = replace(own[-1], targets=[target._replace(rejected=False) for target in own[-1].targets])
        games.append([*own, *label_samples([accepted])])
    return step_samples(games, length_normalisation=True)


def _mis_sampled(target):
    return target._replace(old_logprob=target.old_logprob + 1.1 * math.sin(target.position))


def load(model, adapter=None):
    plain = AutoModelForCausalLM.from_pretrained(model)
    return (PeftModel.from_pretrained(plain, adapter, is_trainable=True) if adapter else plain).eval()


def scores(model, sample):
    """The log-probability and the entropy at each target."""
    temperature = 1.0 if sample.source is Source.LABEL else 0.8
    logits = model(torch.tensor([sample.tokens])).logits[0] / temperature
    logprobs, entropies = [], []
    for target in sample.targets:
        ids = list(target.allowed or range(logits.shape[1]))
        distribution = torch.distributions.Categorical(logits=logits[target.position - 1, ids])
        logprobs.append(distribution.log_prob(torch.tensor(ids.index(sample.tokens[target.position]))))
        entropies.append(distribution.entropy())
    return torch.stack(logprobs), torch.stack(entropies)


def weights_of(batch):
    """For each sample: one over its game's turns, scaled so that the labels, and the rest, each add up to 1."""
    turns = defaultdict(set)
    for sample in batch:
        turns[sample.game, sample.source] |= {target.decision for target in sample.targets}
    totals = Counter()
    for sample in batch:
        totals[sample.source] += len(sample.targets) / len(turns[sample.game, sample.source])
    return [1 / len(turns[sample.game, sample.source]) / totals[sample.source] for sample in batch]


def surrogate(kind, logprobs, old, advantage, clips):
    """For the tokens of one turn. `clips` counts each kind of clip that bites."""
    if kind == "own":
        return -advantage * logprobs
    ratios = (logprobs - old).exp()
    if kind == "gspo":
        ratios = (logprobs - old).mean().exp().detach() * (logprobs - logprobs.detach()).exp()
    losses = []
    for ratio in ratios:
        if advantage > 0 and ratio > 1.28:
            clip, ratio = "high", 1.28
        elif advantage < 0 and ratio < 0.8:
            clip, ratio = "low", 0.8
        elif advantage < 0 and ratio > 1.6 and kind == "ppo":
            clip, ratio = "dual", 1.6
        else:
            clip = None
        clips[clip] += 1
        losses.append(-advantage * torch.as_tensor(ratio))
    return torch.stack(losses)


def terms(kind, model, reference, batch, old, exact_entropy, clips):
    total = defaultdict(float)
    for sample, weight, before in zip(batch, weights_of(batch), old, strict=True):
        logprobs, entropies = scores(model, sample)
        if sample.source is Source.LABEL:
            total["listening"] += 0.4 * weight * -logprobs.sum()
            continue
        if not exact_entropy:
            entropies = -logprobs.detach() * (logprobs - logprobs.detach()).exp()
        total["entropy"] += -0.2 * weight * entropies.sum()
        with torch.no_grad():
            reference_logprobs = scores(reference, sample)[0]
        difference = reference_logprobs - logprobs
        total["kl"] += 0.3 * weight * (difference.exp() - difference - 1).sum()
        importance = (before - torch.tensor([target.old_logprob for target in sample.targets])).exp().clamp(max=2)
        for turn in {target.decision for target in sample.targets}:
            rows = [row for row, target in enumerate(sample.targets) if target.decision == turn]
            advantage = sample.advantage + sample.bonuses.get(turn, 0.0)
            losses = surrogate(kind, logprobs[rows], before[rows], advantage, clips)
            total["policy"] += 0.7 * weight * (importance[rows] * losses).sum()
    return total


def two_updates(kind, model, reference, batch, exact_entropy):
    """Trains the model. Returns the first update's metrics, the second's gradient, and the clips that bit."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, LEARNING_RATE)
    with torch.no_grad():
        old = [scores(model, sample)[0] for sample in batch]
    metrics, clips = {}, Counter()
    for update in range(2):
        optimiser.zero_grad()
        parts = terms(kind, model, reference, batch, old, exact_entropy, clips)
        if update == 0:
            for name, part in parts.items():
                gradients = torch.autograd.grad(part, weights, retain_graph=True, materialize_grads=True)
                metrics[f"loss/{name}"] = part.item()
                metrics[f"grad_norm/{name}"] = torch.cat([each.flatten() for each in gradients]).norm().item()
        loss = sum(parts.values())
        loss.backward()
        gradient = torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None])
        metrics = {"loss": loss.item(), "grad_norm": gradient.norm().item()} | metrics
        optimiser.step()
    return metrics, gradient, clips
