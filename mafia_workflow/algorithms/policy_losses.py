"""The policy term of the loss: what it is given, and the built-in ones. A user's own has the same form."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

# Beyond this, `exp` would overflow long after any clip has taken over.
LARGEST_LOG_RATIO = 20


@dataclass(frozen=True)
class LossBatch:
    """Some of a step's sampled tokens. Each tensor is [tokens], and a turn's tokens are all here or all absent."""

    # Under the weights being trained, with their gradient.
    logprobs: Tensor
    # Under those weights before the step's first update.
    old_logprobs: Tensor
    # Under `algorithm.kl_reference`. None unless `algorithm.kl_coefficient` is above 0.
    reference_logprobs: Tensor | None
    advantages: Tensor
    # Of the distribution that the token was drawn from, with its gradient. On Trinity it is an estimate.
    entropy: Tensor
    # The turn that each token is from. Turns are numbered from 0 within this batch.
    turns: Tensor
    # The game that each token is from. Games are numbered within the step, and one may span several batches.
    games: Tensor
    clip_low: float
    clip_high: float
    dual_clip: float

    def turn_mean(self, values: Tensor) -> Tensor:
        """For each token, the mean of the values of its turn."""
        # There are at most as many turns as tokens.
        sums = torch.zeros_like(values).index_add(0, self.turns, values)
        lengths = torch.zeros_like(values).index_add(0, self.turns, torch.ones_like(values))
        return sums.index_select(0, self.turns) / lengths.index_select(0, self.turns)


# It gives a loss for each token, or a dict with that under "loss" and other values to log.
PolicyLoss = Callable[[LossBatch], Tensor | dict[str, Tensor]]


def ppo(batch: LossBatch) -> dict[str, Tensor]:
    """PPO's clipped surrogate, with a higher upper clip (DAPO) and the dual clip (Ye et al., 2020)."""
    ratio = _ratio(batch.logprobs - batch.old_logprobs)
    unclipped = -batch.advantages * ratio
    loss = _clipped(batch, ratio)
    dual_clipped = torch.minimum(loss, -batch.advantages * batch.dual_clip)
    loss = torch.where(batch.advantages < 0, dual_clipped, loss)
    return {"loss": loss, "clip_fraction": loss != unclipped}


def gspo(batch: LossBatch) -> dict[str, Tensor]:
    """GSPO (Zheng et al., 2025), with a turn as the sequence: its tokens share one ratio, and are clipped together."""
    turn_log_ratio = batch.turn_mean(batch.logprobs - batch.old_logprobs).detach()
    # The value is the turn's and the gradient is the token's own, which the paper calls GSPO-token.
    ratio = _ratio(turn_log_ratio + (batch.logprobs - batch.logprobs.detach()))
    loss = _clipped(batch, ratio)
    return {"loss": loss, "clip_fraction": loss != -batch.advantages * ratio}


def _ratio(log_ratio: Tensor) -> Tensor:
    return log_ratio.clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO).exp()


def _clipped(batch: LossBatch, ratio: Tensor) -> Tensor:
    clipped_ratio = ratio.clamp(1 - batch.clip_low, 1 + batch.clip_high)
    return torch.maximum(-batch.advantages * ratio, -batch.advantages * clipped_ratio)


BUILT_IN: dict[str, PolicyLoss] = {"ppo": ppo, "gspo": gspo}
