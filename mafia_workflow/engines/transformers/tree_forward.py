"""Our forward pass over a prefix tree, and the check that it agrees with transformers' own."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mafia_workflow.engines import pretrained
from mafia_workflow.engines.transformers.adapters import Adapters
from mafia_workflow.engines.transformers.decoder_layer import DecoderLayer, rotation
from mafia_workflow.engines.transformers.linear import Linear
from mafia_workflow.engines.transformers.tree_layout import Branch, Layout, lay_out

log = logging.getLogger(__name__)

# These have Llama's layer and a plain linear head.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "smollm3")
# Natural text, because on random ids even a wrong model is about as surprised as the right one.
_CHECK_TEXT = "The village woke to find the baker gone. Alice said that she had seen Bob by the mill at night."
# The mean difference in log-probability, in nats, that rounding alone can explain.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.25}


class TreeForward:
    def __init__(self, model: Any, adapters: Adapters) -> None:
        self._model = model
        self._adapters = adapters
        self.layers: list[Callable[..., Tensor]] = [DecoderLayer(layer) for layer in model.model.layers]
        self._lm_head = Linear(model, "lm_head")

    def lay_out(self, branches: Sequence[Branch]) -> Layout:
        config = self._model.config
        heads_per_key = config.num_attention_heads // config.num_key_value_heads
        return lay_out(branches, heads_per_key, self._model.dtype, self._model.device)

    @torch.no_grad()
    def frozen(self, layout: Layout) -> Tensor:
        """Each token's hidden state after the frozen layers: [tokens, hidden]."""
        # The bare weights, because every adapter shares these outputs.
        hidden = torch.nn.functional.embedding(layout.tokens, self._model.model.embed_tokens.weight)
        return self._through(self._adapters.frozen_layers, layout, hidden)

    def adapted(self, layout: Layout, hidden: Tensor) -> Tensor:
        """From the output of `frozen` to that of the last layer, with the adapter in use."""
        if self._adapters.reaches_the_embeddings:  # No layer is frozen then.
            hidden = self._model.model.embed_tokens(layout.tokens)
        return self._through(self._adapters.adapted_layers, layout, hidden)

    def head(self, hidden: Tensor, ids: Tensor | None = None) -> Tensor:
        """Logits for each row of `hidden`: for the whole vocabulary, or only for that row of `ids`."""
        hidden = self._model.model.norm(hidden)
        if ids is None:
            return self._lm_head(hidden).float()
        if self._adapters.reaches_the_head:
            return self._lm_head(hidden).float().gather(1, ids)
        return (self._model.lm_head.weight[ids].float() * hidden[:, None].float()).sum(-1)

    def difference_from(self, logits: Tensor, tokens: list[int]) -> float:
        """The mean difference in log-probability, in nats, before any adapter is added."""
        ours = self.head(self.frozen(self.lay_out([Branch(tokens, range(len(tokens)))])))
        return (ours.log_softmax(-1) - logits.float().log_softmax(-1)).abs().mean().item()

    def _through(self, layers: range, layout: Layout, hidden: Tensor) -> Tensor:
        cos, sin = rotation(*self._model.model.rotary_emb(hidden, position_ids=layout.positions[None]))
        for layer in layers:
            hidden = self.layers[layer](hidden, cos, sin, layout)
        return hidden


def obstacle_to_sharing(config: Any) -> str | None:
    """Why our forward pass cannot run a model. The check on one short sentence would miss the last two."""
    if config.model_type not in FAMILIES:
        return f"its family is {config.model_type}"
    if pretrained.has_sliding_window(config):
        return "its attention has a sliding window"
    if pretrained.rope_depends_on_length(config):
        return "its RoPE depends on the length of the sequence"
    return None


@torch.no_grad()
def tree_forward(model: Any, adapters: Adapters, path: str) -> TreeForward | None:
    """None, with a warning, unless ours gives the same log-probabilities as transformers' on this very model."""
    if obstacle := obstacle_to_sharing(model.config.get_text_config()):
        log.warning("%s cannot share prefixes, since %s. It runs in padded batches, which is slower.", path, obstacle)
        return None
    tokens = pretrained.load_any_tokenizer(path).encode(_CHECK_TEXT, add_special_tokens=False)
    logits = model(torch.tensor([tokens], device=model.device), use_cache=False).logits[0]
    forward = TreeForward(model, adapters)
    difference = forward.difference_from(logits, tokens)
    if difference > _TOLERANCE[model.dtype]:
        log.warning(
            "Our fast forward pass differs from transformers' by %.2g nats on %s. So transformers' own is used, "
            "in padded batches, which is slower.",
            difference,
            path,
        )
        return None
    return forward
