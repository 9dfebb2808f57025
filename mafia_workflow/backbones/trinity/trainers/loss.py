"""Our loss as one of Trinity's: it turns Trinity's padded batch into our targets, and calls `StepLoss`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from trinity.algorithm.algorithm import MultiStepGRPOAlgorithm
from trinity.algorithm.policy_loss_fn.policy_loss_fn import PolicyLossFn

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.targets import Targets


class GameGRPO(MultiStepGRPOAlgorithm):
    use_reference = False


class GameGRPOWithReference(MultiStepGRPOAlgorithm):
    use_reference = True


class GameLoss(PolicyLossFn):
    """The clips have Trinity's names, so that a `trinity:` block can set them. `hyperparameters` has the rest.

    A trainer divides our sum by its shards or its samples. `averaged_over` is that number, to undo it.
    """

    def __init__(
        self,
        backend: str,
        clip_range_low: float,
        clip_range_high: float,
        clip_ratio_c: float,
        hyperparameters: dict[str, Any] | None = None,
        averaged_over: int = 1,
        **others: Any,
    ) -> None:
        super().__init__(backend)
        given = Hyperparameters(**hyperparameters or {"learning_rate": 0.0})
        self.step_loss = StepLoss(
            replace(given, clip_low=clip_range_low, clip_high=clip_range_high, dual_clip=clip_ratio_c)
        )
        self._averaged_over = averaged_over
        # Trinity reads this to know which fields of the batch to pass. It would take them from `__call__`.
        self._select_keys = ["old_logprob", "action_mask", "advantages", "target_decisions"]
        self._select_keys += ["sample_number", "sample_game", "sample_source", "sample_weight"]
        self._select_keys += ["ref_logprob"] if given.kl_coefficient else []

    @classmethod
    def default_args(cls) -> dict[str, Any]:
        return {}

    def __call__(self, logprob: Tensor, **kwargs: Tensor) -> tuple[Tensor, dict[str, float]]:
        """verl gives [samples, response] tensors, and Tinker one sample's. The metrics stay with `step_loss`."""
        mask = kwargs["action_mask"].bool()
        lengths = torch.atleast_2d(mask).sum(1)

        def for_each_target(name: str) -> Tensor:
            return kwargs[name].reshape(-1).repeat_interleave(lengths)

        decisions = torch.atleast_2d(kwargs["target_decisions"])
        is_a_target = torch.arange(decisions.shape[1], device=mask.device) < lengths[:, None]
        targets = Targets(
            sampler_logprobs=kwargs["old_logprob"][mask],
            advantages=kwargs["advantages"][mask],
            weights=for_each_target("sample_weight"),
            is_choice=torch.zeros_like(logprob[mask]),
            sources=for_each_target("sample_source").cpu(),
            samples=for_each_target("sample_number").cpu(),
            games=for_each_target("sample_game").cpu(),
            decisions=decisions[is_a_target].cpu(),
        )
        reference = kwargs["ref_logprob"][mask] if "ref_logprob" in kwargs else None
        # A Tinker service gives no entropy, and verl's costs another pass over the whole vocabulary.
        return self._averaged_over * self.step_loss(targets, logprob[mask].float(), None, reference), {}
