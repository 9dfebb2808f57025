"""Updating a LoRA adapter. It finds log-probabilities and steps the optimiser, and `algorithms/` makes the loss."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import safetensors.torch
import torch
from torch import Tensor

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.loss_totals import step_metrics, update_metrics
from mafia_workflow.algorithms.losses import StepLoss, terms_in_use
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.algorithms.targets import Targets
from mafia_workflow.backbones.local.forward import Forward, PlainForward, SharedPrefixForward
from mafia_workflow.backbones.local.logprobs import logprobs_and_entropies
from mafia_workflow.backbones.local.packing import PrefixGroup, one_by_one, pack
from mafia_workflow.backbones.local.states import State
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.engines.transformers.layer_cache import FrozenLayerCache
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.errors import RunFailed
from mafia_workflow.training.plan import required_lora
from mafia_workflow.training.records.metrics import Metrics

log = logging.getLogger(__name__)

# The name of the adapter that is being trained. An engine plays with a copy of it.
_ADAPTER = "learner"
_REFERENCE = "reference"
_GAMES_TO_TIME = 16


class Learner:
    """With a `frozen_cache`, it takes the frozen layers' outputs from there instead of computing them."""

    def __init__(self, model: LoadedModel, config: Config, frozen_cache: FrozenLayerCache | None = None) -> None:
        self.model = model
        self.config = config
        self._frozen_cache = frozen_cache
        self._tree_forward = model.tree_forward
        # The adapter that the KL term is to. None is the base model.
        self._reference: Adapter | None = None
        model.adapters.create(_ADAPTER, required_lora(config), config.seed)
        if config.local.gradient_checkpointing:
            model.checkpoint_layers()
        self._new_optimiser()

    def _new_optimiser(self) -> None:
        self.weights = self.model.adapters.parameters(_ADAPTER)
        self._optimiser = torch.optim.AdamW(self.weights, self.config.algorithm.learning_rate, weight_decay=0.0)

    def step(self, state: State, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> tuple[State, Metrics]:
        """`learn`, from the given state."""
        self.load_adapter(state.adapter)
        self.load_optimiser_state(state.optimiser)
        if state.reference != self._reference:
            self.load_reference(state.reference)
        began = time.monotonic()
        metrics = self.learn(samples, hyperparameters) | {"learner_seconds": time.monotonic() - began}
        if hyperparameters.times_both_passes and samples and self.model.tree_forward:
            metrics |= self._seconds_by_pass(samples, hyperparameters)
        return replace(self.state(), reference=state.reference), metrics

    def _seconds_by_pass(self, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        """How long one gradient of a few games takes with shared prefixes, and with transformers' own pass."""
        games = sorted({sample.game for sample in samples})[:_GAMES_TO_TIME]
        some = [sample for sample in samples if sample.game in games]
        seconds = {}
        for name, forward in {"shared": self.model.tree_forward, "plain": None}.items():
            self._tree_forward = forward
            # A pass that runs out of memory gets no figure.
            with suppress(RunFailed):
                self.accumulate(some[:1], StepLoss(hyperparameters))  # A first call is slower.
                began = time.monotonic()
                self.accumulate(some, StepLoss(hyperparameters))
                seconds[f"pass_seconds/{name}"] = time.monotonic() - began
        self._tree_forward = self.model.tree_forward
        return seconds

    def state(self) -> State:
        return State(self.adapter(), self.optimiser_state())

    @torch.no_grad()
    def gap(self, adapter: Adapter, samples: Sequence[Sample]) -> float:
        """The mean gap between the samples' recorded log-probabilities and this adapter's, which stays loaded."""
        self.load_adapter(adapter)
        gaps = []
        for group in self._packed(samples):
            forward = self._forward(_ADAPTER, group)
            for batch in group.micro_batches:
                logprobs, _ = logprobs_and_entropies(forward, batch, self.config.model.temperature)
                gaps.append(logprobs - Targets.of(batch.samples, self.model.device).sampler_logprobs)
        return torch.cat(gaps).abs().mean().item()

    def learn(self, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        if not samples:
            return {"trained_tokens": 0, "learner_tokens": 0}
        self._optimiser.param_groups[0]["lr"] = hyperparameters.learning_rate
        norms = self._norms_by_term(samples, hyperparameters) if hyperparameters.measures_terms else {}
        loss = StepLoss(hyperparameters)
        updates = [self._update(samples, loss) for _ in range(self.config.algorithm.updates_per_step)]
        return step_metrics(updates, samples) | norms

    def _norms_by_term(self, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        norms = {}
        for term in terms_in_use(samples, hyperparameters):
            self.accumulate(samples, StepLoss(replace(hyperparameters, only_term=term)))
            norm = torch.nn.utils.get_total_norm([weight.grad for weight in self.weights if weight.grad is not None])
            if norm.isfinite():
                norms[f"grad_norm/{term}"] = norm.item()
        return norms

    def _update(self, samples: Sequence[Sample], loss: StepLoss) -> Metrics:
        metrics = self.accumulate(samples, loss)
        norm = torch.nn.utils.clip_grad_norm_(self.weights, self.config.algorithm.max_grad_norm)
        if not (norm.isfinite() and math.isfinite(metrics["loss"])):
            log.warning("The loss or its gradient is not finite, so this update is skipped.")
            return {"learner_tokens": metrics["learner_tokens"], "updates_skipped": 1}
        self._optimiser.step()
        return metrics | {"grad_norm": norm.item()}

    def accumulate(self, samples: Sequence[Sample], loss: StepLoss) -> Metrics:
        """Leave the gradient of the step's loss on the weights."""
        computed_tokens = self.model.within_memory(lambda: self._backward(samples, loss))
        return update_metrics([loss.take_totals()]) | {"learner_tokens": computed_tokens}

    def _backward(self, samples: Sequence[Sample], loss: StepLoss) -> int:
        """Returns how many tokens it computed."""
        # An attempt that ran out of memory may have left a part of each.
        self._optimiser.zero_grad()
        loss.take_totals()
        computed_tokens = 0
        for group in self._packed(samples):
            references = self._reference_logprobs(group, wanted=loss.hyperparameters.kl_coefficient > 0)
            forward = self._forward(_ADAPTER, group)
            for batch, reference in zip(group.micro_batches, references, strict=True):
                logprobs, entropies = logprobs_and_entropies(forward, batch, self.config.model.temperature)
                loss(Targets.of(batch.samples, self.model.device), logprobs, entropies, reference).backward()
            forward.finish_backward()
            computed_tokens += group.shared_prefix.size + sum(batch.size for batch in group.micro_batches)
        return computed_tokens

    def _packed(self, samples: Sequence[Sample]) -> Iterable[PrefixGroup]:
        return pack(samples, self.model.micro_batch_tokens) if self._tree_forward else one_by_one(samples)

    def _forward(self, adapter: str | None, group: PrefixGroup) -> Forward:
        self.model.adapters.use(adapter)
        if self._tree_forward:
            return SharedPrefixForward(self._tree_forward, self._frozen_cache, group.shared_prefix)
        return PlainForward(self.model)

    @torch.no_grad()
    def _reference_logprobs(self, group: PrefixGroup, wanted: bool) -> Sequence[Tensor | None]:
        """The KL reference's log-probabilities, for each micro-batch."""
        if not wanted:
            return [None] * len(group.micro_batches)
        forward = self._forward(_REFERENCE if self._reference else None, group)
        temperature = self.config.model.temperature
        return [logprobs_and_entropies(forward, batch, temperature)[0] for batch in group.micro_batches]

    def load_reference(self, adapter: Adapter | None) -> None:
        if self._reference:
            self.model.adapters.unload(_REFERENCE)
        if adapter:
            self.model.adapters.load(_REFERENCE, adapter)
        self._reference = adapter

    def adapter(self) -> Adapter:
        return self.model.adapters.saved(_ADAPTER)

    def load_adapter(self, adapter: Adapter) -> None:
        """Go on from this adapter. A stored one keeps its own targets, whichever a new adapter would get."""
        adapters = self.model.adapters
        if adapters.is_shaped_like(_ADAPTER, adapter):
            adapters.load(_ADAPTER, adapter)
            return
        adapters.unload(_ADAPTER)
        adapters.load(_ADAPTER, adapter)
        self._new_optimiser()

    def optimiser_state(self) -> bytes:
        state = self._optimiser.state_dict()["state"]
        return safetensors.torch.save({f"{at}.{name}": t.cpu() for at in state for name, t in state[at].items()})

    def load_optimiser_state(self, saved: bytes) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in safetensors.torch.load(saved).items():
            at, _, name = key.partition(".")
            state.setdefault(int(at), {})[name] = tensor.clone()
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
