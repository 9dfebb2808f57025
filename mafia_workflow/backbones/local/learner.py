"""One update of a LoRA adapter: GRPO, or in a warm start, cross-entropy on a teacher's replies."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.losses import token_terms
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.local.forward import Forward, PlainForward, SharedPrefixForward
from mafia_workflow.backbones.local.packing import MicroBatch, PrefixGroup, one_by_one, pack
from mafia_workflow.backbones.local.scoring import logprobs_and_entropies
from mafia_workflow.backbones.local.states import State
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.engines.transformers.layer_cache import FrozenLayerCache
from mafia_workflow.engines.transformers.model import Model
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import required_lora

log = logging.getLogger(__name__)

# The name of the adapter that is being trained. An engine plays with a copy of it.
_ADAPTER = "learner"


class Learner:
    """With a `frozen_cache`, it takes the frozen layers' outputs from there instead of computing them.

    `corrects_sampler` is for samples from an engine that rounds differently. They get importance weights.
    """

    def __init__(
        self, model: Model, config: Config, frozen_cache: FrozenLayerCache | None = None, corrects_sampler: bool = False
    ) -> None:
        self._corrects_sampler = corrects_sampler
        # By the id of a sample: our own log-probabilities of its targets, before the step's first update.
        self._proximal_logprobs: dict[int, Tensor] = {}
        self.model = model
        self.config = config
        self._frozen_cache = frozen_cache
        model.adapters.create(_ADAPTER, required_lora(config), config.seed)
        if config.local.gradient_checkpointing:
            model.checkpoint_layers()
        self.weights = model.adapters.parameters(_ADAPTER)
        self._optimiser = torch.optim.AdamW(self.weights, config.algorithm.learning_rate, weight_decay=0.0)

    def step(self, state: State, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> tuple[State, Metrics]:
        """`learn`, from the given state."""
        self.load_adapter(state.adapter)
        self.load_optimiser_state(state.optimiser)
        began = time.monotonic()
        metrics = self.learn(samples, hyperparameters) | {"learner_seconds": time.monotonic() - began}
        return self.state(), metrics

    def state(self) -> State:
        return State(self.adapter(), self.optimiser_state())

    def learn(self, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        """The metrics are those of the first update, when the weights are still the ones that played."""
        if not samples:
            return {"trained_tokens": 0, "learner_tokens": 0}
        self._optimiser.param_groups[0]["lr"] = hyperparameters.learning_rate
        updates = [self._update(samples, hyperparameters) for _ in range(self.config.algorithm.updates_per_step)]
        self._proximal_logprobs.clear()
        return updates[0]

    def _update(self, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        metrics = self.model.within_memory(lambda: self.accumulate(samples, hyperparameters))
        norm = torch.nn.utils.clip_grad_norm_(self.weights, self.config.algorithm.max_grad_norm)
        if not (norm.isfinite() and math.isfinite(metrics["loss"])):
            log.warning("The loss or its gradient is not finite, so this update is skipped.")
            return {"trained_tokens": 0, "learner_tokens": metrics["learner_tokens"], "updates_skipped": 1}
        self._optimiser.step()
        return metrics | {"grad_norm": norm.item()}

    def accumulate(self, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        """Leave the gradient of the step's loss on the weights. How it is cut into micro-batches changes nothing."""
        self._optimiser.zero_grad()
        sampled = [sample for sample in samples if not sample.is_label]
        metrics = self._add_gradient(sampled, hyperparameters, weight=1.0)
        labels = [sample for sample in samples if sample.is_label]
        if labels:
            weight = hyperparameters.listening_coefficient
            listening = self._add_gradient(
                labels, Hyperparameters(hyperparameters.learning_rate, supervised=True), weight
            )
            metrics["listening_loss"] = listening["loss"]
            metrics["loss"] = metrics.get("loss", 0.0) + weight * listening["loss"]
            metrics["learner_tokens"] += listening["learner_tokens"]
        return metrics

    def _add_gradient(self, samples: Sequence[Sample], hyperparameters: Hyperparameters, weight: float) -> Metrics:
        """Of the mean loss of these samples' targets."""
        groups = pack(samples, self.model.micro_batch_tokens) if self.model.tree_forward else one_by_one(samples)
        trained_tokens = sum(len(sample.targets) for sample in samples)
        computed_tokens = 0
        metrics: dict[str, float] = defaultdict(float)
        for group in groups:
            references = self._reference_logprobs(group, wanted=hyperparameters.kl_coefficient > 0)
            forward = self._forward(_ADAPTER, group)
            for batch, reference in zip(group.micro_batches, references, strict=True):
                terms = self._terms(forward, batch, reference, hyperparameters)
                (weight * terms["loss"].sum() / trained_tokens).backward()
                for name, values in terms.items():
                    metrics[name] += values.sum().item() / trained_tokens
                if "logprob_gap_mean" in terms:
                    metrics["logprob_gap"] = max(metrics["logprob_gap"], terms["logprob_gap_mean"].max().item())
            forward.finish_backward()
            computed_tokens += group.shared_prefix.size + sum(batch.size for batch in group.micro_batches)
        return {**metrics, "trained_tokens": trained_tokens, "learner_tokens": computed_tokens}

    def _forward(self, adapter: str | None, group: PrefixGroup) -> Forward:
        self.model.adapters.use(adapter)
        if self.model.tree_forward:
            return SharedPrefixForward(self.model.tree_forward, self._frozen_cache, group.shared_prefix)
        return PlainForward(self.model.module, self.model.device)

    def _terms(
        self, forward: Forward, batch: MicroBatch, reference: Tensor | None, hyperparameters: Hyperparameters
    ) -> dict[str, Tensor]:
        old_logprobs = self._row([target.old_logprob for sample in batch.samples for target in sample.targets])
        advantages = self._row([advantage for sample in batch.samples for advantage in sample.advantages])
        logprobs, entropies = logprobs_and_entropies(forward, batch, self.config.model.temperature)
        proximal = self._proximal(batch, logprobs) if self._corrects_sampler else None
        return token_terms(hyperparameters, logprobs, entropies, old_logprobs, advantages, reference, proximal)

    def _proximal(self, batch: MicroBatch, logprobs: Tensor) -> Tensor:
        by_sample = logprobs.detach().split([len(sample.targets) for sample in batch.samples])
        for sample, own in zip(batch.samples, by_sample, strict=True):
            self._proximal_logprobs.setdefault(id(sample), own)
        return torch.cat([self._proximal_logprobs[id(sample)] for sample in batch.samples])

    @torch.no_grad()
    def _reference_logprobs(self, group: PrefixGroup, wanted: bool) -> Sequence[Tensor | None]:
        """For each micro-batch, under the model without its adapter."""
        if not wanted:
            return [None] * len(group.micro_batches)
        forward = self._forward(None, group)
        temperature = self.config.model.temperature
        return [logprobs_and_entropies(forward, batch, temperature)[0] for batch in group.micro_batches]

    def _row(self, values: list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.model.device)

    def adapter(self) -> Adapter:
        return self.model.adapters.saved(_ADAPTER)

    def load_adapter(self, adapter: Adapter) -> None:
        self.model.adapters.load(_ADAPTER, adapter)

    def optimiser_state(self) -> bytes:
        state = self._optimiser.state_dict()["state"]
        return safetensors.torch.save({f"{at}.{name}": t.cpu() for at in state for name, t in state[at].items()})

    def load_optimiser_state(self, saved: bytes) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in safetensors.torch.load(saved).items():
            at, _, name = key.partition(".")
            state.setdefault(int(at), {})[name] = tensor.clone()
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
