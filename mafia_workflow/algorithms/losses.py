"""The whole loss of a step. A learner brings log-probabilities for each micro-batch, and gets one number."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.loss_totals import LossTotals, RunningTotals
from mafia_workflow.algorithms.own_loss import OwnLoss
from mafia_workflow.algorithms.policy_losses import BUILT_IN, LARGEST_LOG_RATIO, LossBatch
from mafia_workflow.algorithms.samples import Sample, Source
from mafia_workflow.algorithms.targets import Targets

_LARGEST_IMPORTANCE_WEIGHT = 2.0


def terms_in_use(samples: Sequence[Sample], hyperparameters: Hyperparameters) -> list[str]:
    sources = {sample.source for sample in samples}
    is_sampled = Source.SAMPLED in sources
    is_used = {
        "policy": is_sampled and hyperparameters.policy_coefficient,
        "kl": is_sampled and hyperparameters.kl_coefficient,
        "entropy": is_sampled and hyperparameters.entropy_coefficient,
        "listening": Source.LABEL in sources,
        "imitation": Source.TEACHER in sources,
    }
    return [term for term in is_used if is_used[term]]


class StepLoss:
    """One for each step. It lasts through the step's updates, because the later ones are compared with the first."""

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        self.hyperparameters = hyperparameters
        name = hyperparameters.policy_loss
        self._policy_loss = BUILT_IN.get(name) or OwnLoss(name)
        # By a sample's number: the learner's log-probabilities of its targets, before the first update.
        self._old_logprobs: dict[int, Tensor] = {}
        self._totals = RunningTotals()

    def __call__(self, targets: Targets, logprobs: Tensor, entropy: Tensor | None, reference: Tensor | None) -> Tensor:
        """This micro-batch's part of the loss. A learner that cannot compute the entropy gives None."""
        entropy = sampled_entropy(logprobs) if entropy is None else entropy
        terms: dict[str, Tensor] = {}
        sources = targets.sources.unique().tolist()
        for source in map(Source, sources):
            # A slice needs no upload.
            rows = slice(None) if len(sources) == 1 else (targets.sources == source).nonzero().flatten()
            own = targets.only(rows)
            if source is Source.SAMPLED:
                own_reference = None if reference is None else reference[rows]
                values = self._sampled_terms(own, logprobs[rows], entropy[rows], own_reference)
            else:
                values = self._supervised_term(source, own, logprobs[rows], entropy[rows])
            for term, value in values.items():
                terms[term] = (own.weights * value).sum()
                self._totals.add(f"loss/{term}", value, own.weights)
        wanted = [value for term, value in terms.items() if self.hyperparameters.only_term in (None, term)]
        # Even with no term it has a gradient, because every rank of a trainer must make a backward pass.
        return sum(wanted, start=logprobs[:0].sum())

    def take_totals(self) -> LossTotals:
        """Of the micro-batches since the last call."""
        totals, self._totals = self._totals, RunningTotals()
        return totals.read()

    def _sampled_terms(
        self, targets: Targets, logprobs: Tensor, entropy: Tensor, reference: Tensor | None
    ) -> dict[str, Tensor]:
        """Each is [tokens], with its coefficient."""
        settings = self.hyperparameters
        self._totals.add("entropy", entropy, targets.weights)
        self._totals.add_gaps((logprobs - targets.sampler_logprobs).abs(), targets.weights)
        terms = {}
        if settings.policy_coefficient:
            terms["policy"] = settings.policy_coefficient * self._policy_term(targets, logprobs, entropy, reference)
        if reference is not None:
            divergence = kl_estimate(logprobs, reference)
            self._totals.add("kl", divergence, targets.weights)
            terms["kl"] = settings.kl_coefficient * divergence
        if settings.entropy_coefficient:
            rewarded = entropy * targets.is_choice if settings.entropy_on_choices_alone else entropy
            terms["entropy"] = -settings.entropy_coefficient * rewarded
        return terms

    def _policy_term(self, targets: Targets, logprobs: Tensor, entropy: Tensor, reference: Tensor | None) -> Tensor:
        settings = self.hyperparameters
        old_logprobs = self._before_the_first_update(targets.samples, logprobs)
        _, turns = torch.stack([targets.games, targets.decisions], dim=1).unique(dim=0, return_inverse=True)
        turns, games = torch.stack([turns, targets.games]).to(logprobs.device)
        batch = LossBatch(
            logprobs=logprobs,
            old_logprobs=old_logprobs,
            reference_logprobs=reference,
            advantages=targets.advantages,
            entropy=entropy,
            turns=turns,
            games=games,
            clip_low=settings.clip_low,
            clip_high=settings.clip_high,
            dual_clip=settings.dual_clip,
        )
        given = self._policy_loss(batch)
        assert isinstance(given, dict), "The built-in losses and OwnLoss give a dict."
        for name in given.keys() - {"loss"}:
            self._totals.add(name if name == "clip_fraction" else f"policy/{name}", given[name], targets.weights)
        # The sampler rounds differently, or had older weights. Truncated importance weights correct for either
        # (Yao et al., 2025).
        importance = (old_logprobs - targets.sampler_logprobs).exp().clamp(max=_LARGEST_IMPORTANCE_WEIGHT)
        return importance * given["loss"]

    def _before_the_first_update(self, samples: Tensor, logprobs: Tensor) -> Tensor:
        numbers, lengths = samples.unique_consecutive(return_counts=True)
        now = zip(numbers.tolist(), logprobs.detach().split(lengths.tolist()), strict=True)
        return torch.cat([self._old_logprobs.setdefault(number, own) for number, own in now])

    def _supervised_term(
        self, source: Source, targets: Targets, logprobs: Tensor, entropy: Tensor
    ) -> dict[str, Tensor]:
        """Cross-entropy on a teacher's reply, or on the true Mafia's name."""
        if source is Source.TEACHER:
            self._totals.add("entropy", entropy, targets.weights)
            return {"imitation": -logprobs}
        self._totals.add("listening_loss", -logprobs, targets.weights)
        return {"listening": -self.hyperparameters.listening_coefficient * logprobs}


def kl_estimate(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """The k3 estimator of KL(policy, reference), which is never negative."""
    log_ratio = (reference_logprobs - logprobs).clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    return log_ratio.exp() - log_ratio - 1


def sampled_entropy(logprobs: Tensor) -> Tensor:
    """For a learner that sees only the sampled token: the entropy's value and gradient, on average."""
    one_with_gradient = (logprobs - logprobs.detach()).exp()
    return -logprobs.detach() * one_with_gradient
