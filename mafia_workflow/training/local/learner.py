"""One update of a LoRA adapter: GRPO, or in a warm start, cross-entropy on a control's replies."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor

from mafia_workflow.config import Config
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.models.prefix_cache import PlainScorer, PrefixCache
from mafia_workflow.training.local.forward import Forward
from mafia_workflow.training.local.lesson import Lesson
from mafia_workflow.training.local.packing import Bundle, Pass, one_by_one, pack
from mafia_workflow.training.local.scoring import score
from mafia_workflow.training.loss import kl_estimate, policy_loss
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import required_lora
from mafia_workflow.training.samples import Sample

log = logging.getLogger(__name__)

POLICY = "policy"


class Learner:
    def __init__(self, scorer: PrefixCache | PlainScorer, config: Config) -> None:
        self.scorer, self.config, self._lesson = scorer, config, Lesson.of(config)
        self.network = network = scorer.network
        network.new_adapter(POLICY, required_lora(config), config.seed)
        if config.local.gradient_checkpointing:
            network.checkpoint_layers()
        self.weights = network.parameters(POLICY)
        self._optimiser = torch.optim.AdamW(self.weights, config.algorithm.learning_rate, weight_decay=0.0)

    def learn(self, samples: Sequence[Sample], lesson: Lesson | None = None) -> Metrics:
        """The figures are those of the first update, when the weights are still the ones that played."""
        if not samples:
            return {"trained_tokens": 0, "learner_tokens": 0}
        self._lesson = lesson or Lesson.of(self.config)
        self._optimiser.param_groups[0]["lr"] = self._lesson.learning_rate
        updates = [self._update(samples) for _ in range(self.config.algorithm.updates_per_step)]
        return updates[0]

    def _update(self, samples: Sequence[Sample]) -> Metrics:
        metrics = self.network.within_memory(lambda: self.accumulate(samples))
        norm = torch.nn.utils.clip_grad_norm_(self.weights, self.config.algorithm.max_grad_norm)
        if not (norm.isfinite() and math.isfinite(metrics["loss"])):
            log.warning("The loss or its gradient is not finite, so this update is skipped.")
            return {"trained_tokens": 0, "learner_tokens": metrics["learner_tokens"], "updates_skipped": 1}
        self._optimiser.step()
        self.scorer.forget(POLICY)
        return metrics | {"grad_norm": norm.item()}

    def accumulate(self, samples: Sequence[Sample]) -> Metrics:
        """Leave the gradient of the step's loss on the weights. How it is cut into passes changes nothing."""
        self._optimiser.zero_grad()
        bundles = pack(samples, self.network.pass_tokens) if self.network.packable else one_by_one(samples)
        trained = sum(len(sample.targets) for sample in samples)
        sums: dict[str, float] = defaultdict(float)
        computed, gaps, imitate = 0, [], self._lesson.imitate
        for bundle in bundles:
            references = self._references(bundle, wanted=not imitate)
            forward = Forward(self.scorer, POLICY, bundle.stem)
            for batch, reference in zip(bundle.passes, references, strict=True):
                terms = self._copying_terms(forward, batch) if imitate else self._terms(forward, batch, reference)
                (terms["loss"].sum() / trained).backward()
                gaps += [terms.pop("gap").max().item()] if "gap" in terms else []
                for name, values in terms.items():
                    sums[name] += values.sum().item() / trained
            forward.backward_through_stem()
            computed += bundle.stem.size + sum(batch.size for batch in bundle.passes)
        gap = {"logprob_gap": max(gaps)} if gaps else {}
        return {**sums, **gap, "trained_tokens": trained, "learner_tokens": computed}

    def _copying_terms(self, forward: Forward, batch: Pass) -> dict[str, Tensor]:
        logprob, entropy = score(forward, batch, self.config.model.temperature)
        return {"loss": -logprob, "entropy": entropy}

    def _terms(self, forward: Forward, batch: Pass, reference: Tensor | None) -> dict[str, Tensor]:
        """Figures for each target of a pass."""
        algorithm = self.config.algorithm
        played = self._row([target.logprob for sample in batch.samples for target in sample.targets])
        advantage = self._row([sample.advantage for sample in batch.samples for _ in sample.targets])
        logprob, entropy = score(forward, batch, self.config.model.temperature)
        loss = policy_loss(logprob, played, advantage, algorithm) - self._lesson.entropy_coefficient * entropy
        terms = {"loss": loss, "entropy": entropy, "gap": (logprob - played).abs()}
        if reference is not None:
            terms["kl"] = kl_estimate(logprob, reference)
            terms["loss"] = loss + algorithm.kl_coefficient * terms["kl"]
        return terms

    def _references(self, bundle: Bundle, wanted: bool) -> Sequence[Tensor | None]:
        if not (wanted and self.config.algorithm.kl_coefficient):
            return [None] * len(bundle.passes)
        with torch.no_grad():
            forward = Forward(self.scorer, None, bundle.stem)
            return [score(forward, batch, self.config.model.temperature)[0] for batch in bundle.passes]

    def _row(self, values: list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.network.device)

    def adapter(self) -> Adapter:
        return self.network.adapter(POLICY)

    def load_adapter(self, adapter: Adapter) -> None:
        self.network.load_adapter(POLICY, adapter)
        self.scorer.forget(POLICY)

    def optimiser_state(self) -> bytes:
        state = self._optimiser.state_dict()["state"]
        return safetensors.torch.save({f"{at}.{name}": t.cpu() for at in state for name, t in state[at].items()})

    def load_optimiser_state(self, saved: bytes) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in safetensors.torch.load(saved).items():
            at, _, name = key.partition(".")
            state.setdefault(int(at), {})[name] = tensor.clone()
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
