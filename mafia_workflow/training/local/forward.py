"""The learner's forward pass through a bundle. It runs only the top of the model, on the cached trunk."""

import torch
from torch import Tensor

from mafia_workflow.models.network import Network
from mafia_workflow.models.prefix_cache import PlainScorer, PrefixCache
from mafia_workflow.training.local.packing import Pass

_OUTPUTS = -1


class Forward:
    def __init__(self, scorer: PrefixCache | PlainScorer, adapter: str | None, stem: Pass) -> None:
        self._scorer = scorer
        self.network: Network = scorer.network
        self.network.use(adapter)
        # The stem's keys and values by layer, and its outputs. Passes see detached copies, which collect gradients.
        self._made: dict[int, Tensor] = {}
        self._seen: dict[int, Tensor] = {}
        if stem.branches:
            outputs = self._top(stem, self._made)
            self._made[_OUTPUTS] = outputs
            self._seen = {name: made.detach().requires_grad_(made.requires_grad) for name, made in self._made.items()}

    def __call__(self, batch: Pass) -> Tensor:
        """For each target, the hidden state that predicts it, or on the plain path the logits."""
        if not self.network.packable:
            tokens = torch.tensor([batch.branches[0].tokens], device=self.network.device)
            return self.network.model(tokens, use_cache=False).logits[0, batch.sources]
        parts = [self._seen[_OUTPUTS]] if self._seen else []
        return torch.cat(parts + ([self._top(batch, None)] if batch.branches else []))[batch.sources]

    def backward_through_stem(self) -> None:
        if pairs := [(self._made[name], seen.grad) for name, seen in self._seen.items() if seen.grad is not None]:
            torch.autograd.backward([made for made, _ in pairs], [gradient for _, gradient in pairs])

    def _top(self, batch: Pass, made: dict[int, Tensor] | None) -> Tensor:
        assert isinstance(self._scorer, PrefixCache)
        layout = self.network.lay_out(batch.branches)
        layout.earlier, layout.made = self._seen, made
        return self.network.run(self.network.top, layout, self._scorer.trunk_outputs(batch.spans))
