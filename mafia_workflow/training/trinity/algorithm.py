"""The parts that make Trinity's update the same as the local backbone's.

Trinity's own count samples where we count games: its length normalisation divides by a run's samples,
its batches hold a fixed number of samples, and its loss is a mean for each sample or micro-batch.
With merged samples of very different lengths, each of those would change the gradient.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from trinity.algorithm.advantage_fn.multi_step_grpo_advantage import StepWiseGRPOAdvantageFn
from trinity.algorithm.algorithm import MultiStepGRPOAlgorithm
from trinity.algorithm.policy_loss_fn.ppo_policy_loss import PPOPolicyLossFn
from trinity.algorithm.sample_strategy.sample_strategy import DefaultSampleStrategy
from trinity.common.experience import CustomField, Experience, group_by

from mafia_workflow.training.advantage import advantages, credited
from mafia_workflow.training.loss import kl_estimate
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.trinity import verl_lora
from mafia_workflow.training.trinity.experiences import blank, mask_of, sample_of


class GameGRPO(MultiStepGRPOAlgorithm):
    use_reference = False


class GameGRPOWithReference(MultiStepGRPOAlgorithm):
    use_reference = True


class GameAdvantage(StepWiseGRPOAdvantageFn):
    """Our one advantage rule, applied to all the experiences of a step."""

    def __init__(self, length_normalisation: bool = False) -> None:
        super().__init__()
        self.length_normalisation = length_normalisation

    def process(self, exps: list[Experience]) -> tuple[list[Experience], Metrics]:
        trained = []
        for group in group_by(exps, "task").values():
            games = list(group_by(group, "run").values())
            for game, advantage in zip(games, advantages([game[0].reward for game in games]), strict=True):
                if advantage is not None:
                    trained += self._credited(game, advantage)
        # A step with nothing to teach still goes to the trainer, which the explorer waits for.
        step = trained or [_filler()]
        for experience in step:
            experience.info["step_size"] = len(step)
        return step, {"trained_tokens": sum(int(experience.action_mask.sum()) for experience in trained)}

    def _credited(self, game: Sequence[Experience], advantage: float) -> list[Experience]:
        samples = credited([sample_of(experience) for experience in game], advantage, self.length_normalisation)
        for experience, sample in zip(game, samples, strict=True):
            experience.action_mask = mask_of(sample, experience.prompt_length)
            experience.advantages = experience.action_mask * sample.advantage
        return [experience for experience in game if experience.action_mask.any()]


def _filler() -> Experience:
    filler = blank()
    filler.advantages = torch.zeros(1)
    return filler


def as_update(step: list[Experience], rows: int, shards: int) -> list[Experience]:
    """A step's samples, ready for the trainer. `shards` is verl's data-parallel size, or 0 on Tinker.

    `returns`, which GRPO has no other use for, carries each token's weight in the loss. It undoes the
    trainer's own averaging, so that what is left is the mean over the step's trained tokens.
    """
    trained = sum(int(experience.action_mask.sum()) for experience in step)
    batch = step + [_filler() for _ in range(-len(step) % rows if shards else 0)]
    weight = (shards or len(batch)) / trained if trained else 0.0
    if not trained:
        batch[0].action_mask = torch.ones(1, dtype=torch.bool)  # verl's figures fail on an empty mask.
    for experience in batch:
        experience.returns = experience.action_mask * weight
        experience.info.setdefault("model_version", step[0].info.get("model_version", 0))
        if not shards:
            # The Tinker trainer looks this key up even when there is no reference model.
            experience.info["no_reference"] = 0.0
            experience.custom_fields = [CustomField("no_reference", "ref_logprob", torch.float32)]
    return batch


class WholeStep(DefaultSampleStrategy):
    """Reads exactly one step's samples, however many its games gave."""

    def __init__(self, buffer_config: Any, shards: int) -> None:
        super().__init__(buffer_config)
        self.rows, self.shards = buffer_config.train_batch_size, shards

    async def sample(self, step: int, **_: Any) -> tuple[list[Experience], Metrics, list[Any]]:
        samples = await self.exp_buffer.read(batch_size=1)
        if rest := samples[0].info["step_size"] - 1:
            samples += await self.exp_buffer.read(batch_size=rest)
        batch = as_update(samples, self.rows, self.shards)
        metrics = {"samples": len(samples), "updates": len(batch) // self.rows if self.shards else 1}
        self.set_model_version_metric(samples, metrics)
        return batch, metrics, []


class StepMeanPPO(PPOPolicyLossFn):
    """Trinity's PPO loss, as a weighted sum. Trinity picks a batch's fields by these parameters' names."""

    def __init__(self, backend: str = "verl", entropy_coefficient: float = 0.0, **options: Any) -> None:
        super().__init__(backend, **options)
        self.entropy_coefficient = entropy_coefficient
        if backend == "verl":
            # Each verl worker builds the loss, and runs no other code of ours.
            verl_lora.repair()

    def __call__(
        self, logprob: Tensor, old_logprob: Tensor, action_mask: Tensor, advantages: Tensor, returns: Tensor, **_: Any
    ) -> tuple[Tensor, Metrics]:
        return self._summed(logprob, old_logprob, action_mask, advantages, returns)

    def _summed(
        self, logprob: Tensor, old: Tensor, mask: Tensor, advantages: Tensor, weights: Tensor
    ) -> tuple[Tensor, Metrics]:
        # A Tinker service gives no entropy. A token's surprise, as an advantage, has the same gradient on average.
        weighted = (advantages - self.entropy_coefficient * logprob.detach()) * weights
        mean, metrics = PPOPolicyLossFn.__call__(
            self, logprob=logprob, old_logprob=old, action_mask=mask, advantages=weighted
        )
        loss = mean * mask.sum()
        return loss, metrics | {"step_loss": loss.item()}


class StepMeanPPOWithKL(StepMeanPPO):
    def __init__(self, kl_coefficient: float, **options: Any) -> None:
        super().__init__(**options)
        self.kl_coefficient = kl_coefficient

    def __call__(  # type: ignore[override]
        self,
        logprob: Tensor,
        old_logprob: Tensor,
        action_mask: Tensor,
        advantages: Tensor,
        returns: Tensor,
        ref_logprob: Tensor,
        **_: Any,
    ) -> tuple[Tensor, Metrics]:
        loss, metrics = self._summed(logprob, old_logprob, action_mask, advantages, returns)
        kl = (kl_estimate(logprob, ref_logprob) * returns).sum()
        loss = loss + self.kl_coefficient * kl
        return loss, metrics | {"step_loss": loss.item(), "kl": kl.item()}
