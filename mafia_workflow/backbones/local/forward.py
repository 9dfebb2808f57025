"""The learner's forward pass through a micro-batch, up to what predicts each target."""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from torch import Tensor

from mafia_workflow.backbones.local.packing import MicroBatch
from mafia_workflow.engines.transformers.layer_cache import FrozenLayerCache
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.engines.transformers.tree_forward import TreeForward

# Turns rows of a forward pass's output into logits: for the whole vocabulary, or for the given ids of each row.
Head = Callable[[Tensor, Tensor | None], Tensor]

# Beside the layers' keys and values, the key of the last layer's output.
_OUTPUT = -1


class SharedPrefixForward:
    """For the micro-batches that have one prefix in common. It is computed once, and they attend to it."""

    def __init__(self, forward: TreeForward, frozen_cache: FrozenLayerCache | None, prefix: MicroBatch) -> None:
        self.head: Head = forward.head
        self._forward = forward
        self._frozen_cache = frozen_cache
        self._prefix: dict[int, Tensor] = {}
        # Micro-batches see these copies of the prefix's tensors, which collect their gradients.
        self._detached: dict[int, Tensor] = {}
        if prefix.branches:
            output = self._run(prefix, record_in=self._prefix)
            self._prefix[_OUTPUT] = output
        for key, tensor in self._prefix.items():
            self._detached[key] = tensor.detach().requires_grad_(tensor.requires_grad)

    def __call__(self, batch: MicroBatch) -> Tensor:
        """[targets, hidden]"""
        outputs = [self._detached[_OUTPUT]] if self._detached else []
        if batch.branches:
            outputs.append(self._run(batch, record_in=None))
        rows = torch.cat(outputs)
        # Targets share rows. Plain indexing would add up their gradients in the order in which threads finish.
        return rows.index_select(0, torch.tensor(batch.sources, device=rows.device))

    def finish_backward(self) -> None:
        """Send what the copies have collected back through the prefix."""
        gradients = {key: copy.grad for key, copy in self._detached.items() if copy.grad is not None}
        if gradients:
            torch.autograd.backward([self._prefix[key] for key in gradients], list(gradients.values()))

    def _run(self, batch: MicroBatch, record_in: dict[int, Tensor] | None) -> Tensor:
        layout = self._forward.lay_out(batch.branches)
        layout.earlier = dict(self._detached)
        layout.made = record_in
        hidden = self._frozen_cache.outputs(batch.spans) if self._frozen_cache else self._forward.frozen(layout)
        return self._forward.adapted(layout, hidden)


class PlainForward:
    """transformers' own forward pass, on a micro-batch of one sample."""

    def __init__(self, model: LoadedModel) -> None:
        self._model = model

    def __call__(self, batch: MicroBatch) -> Tensor:
        """[targets, vocabulary]"""
        (branch,) = batch.branches
        # Under LongRoPE, the early targets of a long sample were sampled while it was still short.
        parts = groupby(batch.sources, key=lambda source: self._model.is_long(source + 1))
        return torch.cat([self._logits(branch.tokens, list(sources)) for _, sources in parts])

    def _logits(self, tokens: Sequence[int], sources: list[int]) -> Tensor:
        inputs = torch.tensor([tokens[: sources[-1] + 1]], device=self._model.device)
        kept = torch.tensor(sources, device=self._model.device)
        return self._model.module(inputs, use_cache=False, logits_to_keep=kept).logits[0]

    @staticmethod
    def head(logits: Tensor, ids: Tensor | None) -> Tensor:
        return (logits if ids is None else logits.gather(1, ids)).float()

    def finish_backward(self) -> None:
        """Nothing is shared between micro-batches."""


Forward = SharedPrefixForward | PlainForward
