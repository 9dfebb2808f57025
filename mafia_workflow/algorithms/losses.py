"""The loss of each trained token. Every learner calls `token_terms`, so a new term goes there."""

import torch
from torch import Tensor

from mafia_workflow.algorithms.hyperparameters import Hyperparameters

_LARGEST_IMPORTANCE_WEIGHT = 2.0


def token_terms(
    hyperparameters: Hyperparameters,
    logprobs: Tensor,
    entropy: Tensor,
    old_logprobs: Tensor,
    advantages: Tensor,
    reference_logprobs: Tensor | None,
    proximal_logprobs: Tensor | None = None,
) -> dict[str, Tensor]:
    """The `loss`, and the terms to log beside it. Every tensor has one value for each token.

    A learner averages each over the step's trained tokens, and logs it under its name.
    `old_logprobs` are the sampler's. Given the learner's own from before the update, as `proximal_logprobs`, PPO's
    ratio is to those, and truncated importance weights correct for the sampler (Yao et al., 2025).
    """
    if hyperparameters.supervised:
        return {"loss": -logprobs, "entropy": entropy}
    terms = {"entropy": entropy, "logprob_gap_mean": (logprobs - old_logprobs).abs()}
    if proximal_logprobs is None:
        loss = policy_loss(logprobs, old_logprobs, advantages, hyperparameters)
    else:
        weights = (proximal_logprobs - old_logprobs).exp().clamp(max=_LARGEST_IMPORTANCE_WEIGHT)
        loss = weights * policy_loss(logprobs, proximal_logprobs, advantages, hyperparameters)
    loss = loss - hyperparameters.entropy_coefficient * entropy
    if reference_logprobs is not None:
        terms["kl"] = kl_estimate(logprobs, reference_logprobs)
        loss = loss + hyperparameters.kl_coefficient * terms["kl"]
    return {"loss": loss, **terms}


def policy_loss(logprobs: Tensor, old_logprobs: Tensor, advantages: Tensor, hyperparameters: Hyperparameters) -> Tensor:
    """PPO's clipped surrogate, with a higher upper clip (DAPO) and the dual clip (Ye et al., 2020)."""
    ratio = (logprobs - old_logprobs).clamp(-20, 20).exp()
    clipped_ratio = ratio.clamp(1 - hyperparameters.clip_low, 1 + hyperparameters.clip_high)
    loss = torch.maximum(-advantages * ratio, -advantages * clipped_ratio)
    dual_clipped = torch.minimum(loss, -advantages * hyperparameters.dual_clip)
    return torch.where(advantages < 0, dual_clipped, loss)


def kl_estimate(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """The k3 estimator of KL(policy, reference), which is never negative."""
    log_ratio = (reference_logprobs - logprobs).clamp(-20, 20)
    return log_ratio.exp() - log_ratio - 1


def sampled_entropy(logprobs: Tensor) -> Tensor:
    """For a learner that sees only the sampled token: the entropy's value and gradient, on average."""
    one_with_gradient = (logprobs - logprobs.detach()).exp()
    return -logprobs.detach() * one_with_gradient
