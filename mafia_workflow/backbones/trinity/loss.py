"""Our loss as one of Trinity's. It reads `__call__`'s parameters as fields of the batch, all but `kwargs`."""

from dataclasses import replace
from typing import Any

from torch import Tensor
from trinity.algorithm.algorithm import MultiStepGRPOAlgorithm
from trinity.algorithm.policy_loss_fn.policy_loss_fn import PolicyLossFn

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.losses import sampled_entropy, token_terms
from mafia_workflow.training.metrics import Metrics

# verl takes the maximum of a metric with "max" in its name, and otherwise the mean over micro-batches.
GAP = "logprob_gap_max"
_SUM, _WEIGHT = "weighted/", "weight"
_LISTENING, _LABEL_WEIGHT = "listening", "label_weight"


class GameGRPO(MultiStepGRPOAlgorithm):
    use_reference = False


class GameGRPOWithReference(MultiStepGRPOAlgorithm):
    use_reference = True


class GameLoss(PolicyLossFn):
    """Trinity's own losses take a mean for each sample or micro-batch. This is a weighted sum over tokens.

    The clips have Trinity's names, so that a `trinity:` block can set them. `hyperparameters` has the rest.
    """

    def __init__(
        self,
        backend: str,
        clip_range_low: float,
        clip_range_high: float,
        clip_ratio_c: float,
        hyperparameters: dict[str, Any] | None = None,
        **others: Any,
    ) -> None:
        super().__init__(backend)
        given = Hyperparameters(**hyperparameters or {"learning_rate": 0.0})
        self.hyperparameters = replace(
            given, clip_low=clip_range_low, clip_high=clip_range_high, dual_clip=clip_ratio_c
        )
        self.largest_gap = 0.0

    @classmethod
    def default_args(cls) -> dict[str, Any]:
        return {}

    def __call__(
        self,
        logprob: Tensor,
        old_logprob: Tensor,
        action_mask: Tensor,
        advantages: Tensor,
        returns: Tensor,
        **kwargs: Any,
    ) -> tuple[Tensor, Metrics]:
        return self._weighted_sum(logprob, old_logprob, action_mask, advantages, returns, None)

    def _weighted_sum(
        self, logprobs: Tensor, old: Tensor, mask: Tensor, advantages: Tensor, weights: Tensor, reference: Tensor | None
    ) -> tuple[Tensor, Metrics]:
        is_label = mask.bool() & (weights < 0)
        label_weights = -weights[is_label]
        listening = (-logprobs[is_label].float() * label_weights).sum()
        trained = mask.bool() & ~is_label
        logprobs = logprobs[trained].float()
        weights = weights[trained]
        reference = None if reference is None else reference[trained]
        # A Tinker service gives no entropy, and verl's costs another pass over the whole vocabulary.
        entropy = sampled_entropy(logprobs)
        terms = token_terms(self.hyperparameters, logprobs, entropy, old[trained], advantages[trained], reference)
        sums = {name: (values * weights).sum() for name, values in terms.items()}
        metrics = {f"{_SUM}{name}": total.item() for name, total in sums.items()} | {_WEIGHT: weights.sum().item()}
        if "logprob_gap_mean" in terms:
            metrics[GAP] = max(terms["logprob_gap_mean"].tolist(), default=0.0)
            self.largest_gap = max(self.largest_gap, metrics[GAP])
        metrics |= {_LISTENING: listening.item(), _LABEL_WEIGHT: label_weights.sum().item()}
        return sums["loss"] + self.hyperparameters.listening_coefficient * listening, metrics


class GameLossWithKL(GameLoss):
    def __call__(  # type: ignore[override]
        self,
        logprob: Tensor,
        old_logprob: Tensor,
        action_mask: Tensor,
        advantages: Tensor,
        returns: Tensor,
        ref_logprob: Tensor,
        **kwargs: Any,
    ) -> tuple[Tensor, Metrics]:
        return self._weighted_sum(logprob, old_logprob, action_mask, advantages, returns, ref_logprob)


def step_metrics(theirs: Metrics, listening_coefficient: float) -> Metrics:
    """The metrics that every backbone reports, from Trinity's means over micro-batches."""
    prefix = f"actor/{_SUM}"
    sums = {name.removeprefix(prefix): value for name, value in theirs.items() if name.startswith(prefix)}
    weight, label_weight = theirs[f"actor/{_WEIGHT}"], theirs[f"actor/{_LABEL_WEIGHT}"]
    means = {name: float(total / weight) for name, total in sums.items()} if weight else {}
    if label_weight:
        means["listening_loss"] = float(theirs[f"actor/{_LISTENING}"] / label_weight)
        means["loss"] = means.get("loss", 0.0) + listening_coefficient * means["listening_loss"]
    plain = {"grad_norm": "actor/grad_norm", "logprob_gap": f"actor/{GAP}"}
    return means | {ours: float(theirs[name]) for ours, name in plain.items() if name in theirs}
