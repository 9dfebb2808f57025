"""One GRPO update of a LoRA adapter."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor

from mafia_workflow.config import Config
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.models.network import Network
from mafia_workflow.training.local.packing import Pass, one_by_one, pack
from mafia_workflow.training.local.scoring import score
from mafia_workflow.training.loss import kl_estimate, policy_loss
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import required_lora
from mafia_workflow.training.samples import Sample

log = logging.getLogger(__name__)

POLICY = "policy"


class Learner:
    def __init__(self, network: Network, config: Config) -> None:
        self.network, self.config = network, config
        network.new_adapter(POLICY, required_lora(config), config.seed)
        if config.local.gradient_checkpointing:
            network.checkpoint_layers()
        self.weights = network.parameters(POLICY)
        self._optimiser = torch.optim.AdamW(self.weights, config.algorithm.learning_rate, weight_decay=0.0)

    def learn(self, samples: Sequence[Sample]) -> Metrics:
        """The figures are those of the first update, when the weights are still the ones that played."""
        if not samples:
            return {"trained_tokens": 0, "learner_tokens": 0}
        updates = [self._update(samples) for _ in range(self.config.algorithm.updates_per_step)]
        return updates[0]

    def _update(self, samples: Sequence[Sample]) -> Metrics:
        metrics = self.accumulate(samples)
        norm = torch.nn.utils.clip_grad_norm_(self.weights, self.config.algorithm.max_grad_norm)
        if not norm.isfinite():
            log.warning("The gradient is not finite, so this update is skipped.")
            return {"trained_tokens": 0, "learner_tokens": metrics["learner_tokens"], "updates_skipped": 1}
        self._optimiser.step()
        return metrics | {"grad_norm": norm.item()}

    def accumulate(self, samples: Sequence[Sample]) -> Metrics:
        """Leave the gradient of the step's loss on the weights. How it is cut into passes changes nothing."""
        self._optimiser.zero_grad()
        network, algorithm = self.network, self.config.algorithm
        passes = pack(samples, self.config.local.pass_tokens) if network.packable else one_by_one(samples)
        trained = sum(len(sample.targets) for sample in samples)
        sums: dict[str, float] = defaultdict(float)
        computed, gap = 0, 0.0
        for batch in passes:
            played = self._row([target.logprob for sample in batch.samples for target in sample.targets])
            advantage = self._row([sample.advantage for sample in batch.samples for _ in sample.targets])
            reference = self._reference(batch) if algorithm.kl_coefficient else None
            with network.using(POLICY):
                logprob, entropy = score(network, batch, self.config.model.temperature)
                terms = {"loss": policy_loss(logprob, played, advantage, algorithm), "entropy": entropy}
                if reference is not None:
                    terms["kl"] = kl_estimate(logprob, reference)
                    terms["loss"] = terms["loss"] + algorithm.kl_coefficient * terms["kl"]
                (terms["loss"].sum() / trained).backward()
            for name, values in terms.items():
                sums[name] += values.sum().item() / trained
            computed, gap = computed + batch.size, max(gap, (logprob - played).abs().max().item())
        return {**sums, "logprob_gap": gap, "trained_tokens": trained, "learner_tokens": computed}

    def _reference(self, batch: Pass) -> Tensor:
        with torch.no_grad(), self.network.using(None):
            return score(self.network, batch, self.config.model.temperature)[0]

    def _row(self, values: list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.network.device)

    def adapter(self) -> Adapter:
        return self.network.adapter(POLICY)

    def load_adapter(self, adapter: Adapter) -> None:
        self.network.load_adapter(POLICY, adapter)

    def optimiser_state(self) -> bytes:
        state = self._optimiser.state_dict()["state"]
        return safetensors.torch.save({f"{at}.{name}": t.cpu() for at in state for name, t in state[at].items()})

    def load_optimiser_state(self, saved: bytes) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in safetensors.torch.load(saved).items():
            at, _, name = key.partition(".")
            state.setdefault(int(at), {})[name] = tensor.clone()
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
