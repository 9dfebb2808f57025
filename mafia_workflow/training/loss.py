"""The loss of each trained token."""

import torch
from torch import Tensor

from mafia_workflow.config.schema import Algorithm


def policy_loss(logprob: Tensor, old_logprob: Tensor, advantage: Tensor, algorithm: Algorithm) -> Tensor:
    """PPO's clipped surrogate, with a higher upper clip (DAPO) and the dual clip (Ye et al., 2020)."""
    ratio = (logprob - old_logprob).clamp(-20, 20).exp()
    clipped = ratio.clamp(1 - algorithm.clip_low, 1 + algorithm.clip_high)
    loss = torch.maximum(-advantage * ratio, -advantage * clipped)
    return torch.where(advantage < 0, torch.minimum(loss, -advantage * algorithm.dual_clip), loss)


def kl_estimate(logprob: Tensor, reference_logprob: Tensor) -> Tensor:
    """The k3 estimator of KL(policy, reference), which is never negative."""
    gap = (reference_logprob - logprob).clamp(-20, 20)
    return gap.exp() - gap - 1
