"""How one card is divided between vLLM's servers and the learner. The sizes are estimates, from the models' shapes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from mafia_workflow.config import Config
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.transformers.tree_forward import obstacle_to_sharing
from mafia_workflow.errors import BadInput

GIB = 2**30
# A server's CUDA context, graphs, activations and adapters. A sleeping one keeps about this much.
_SERVER_OVERHEAD = 3 * GIB
# The learner's CUDA context, adapter and optimiser.
_LEARNER_OVERHEAD = 2 * GIB
# The logits of 256 tokens, with their gradients.
_LOGITS = GIB
# What the backward pass keeps of a token in a layer, in multiples of its hidden and intermediate widths.
KEPT_WIDTHS = 8
# For a chat with no `context_tokens`.
USUAL_CHAT_TOKENS = 4096
# A chat whose every reply reaches its limit is about this many times as long as a usual one.
LONGEST_OVER_USUAL = 4
# In play at once. Fewer would leave the card idle, and vLLM decodes no more replies at a time.
_FEWEST_GAMES, _MOST_GAMES = 16, 256


@dataclass(frozen=True)
class Card:
    free: int
    total: int
    # CUDA_VISIBLE_DEVICES for a server on it.
    name: str

    @classmethod
    def first_visible(cls) -> "Card":
        return cls(*torch.cuda.mem_get_info(0), os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])


@dataclass(frozen=True)
class Footprint:
    """What a model takes on a card, in bytes."""

    weights: int
    cache_per_token: int
    layers: int
    hidden_per_token: int
    layer_activations_per_token: int
    logits_per_token: int
    can_share_prefixes: bool

    @classmethod
    def of(cls, path: str, dtype: torch.dtype) -> "Footprint":
        model = pretrained.without_weights(path)
        parameters = model.num_parameters()
        config = model.config.get_text_config()
        # In Gemma 4, the layers differ. The last is of the larger kind.
        layer = config.per_layer_config[config.num_hidden_layers - 1] if config.is_heterogeneous else config
        key_heads = getattr(layer, "num_key_value_heads", layer.num_attention_heads)
        channels = pretrained.head_channels(layer)
        widths = layer.hidden_size + getattr(layer, "intermediate_size", 4 * layer.hidden_size)
        return cls(
            weights=parameters * dtype.itemsize,
            cache_per_token=2 * config.num_hidden_layers * key_heads * channels * dtype.itemsize,
            layers=config.num_hidden_layers,
            hidden_per_token=config.hidden_size * dtype.itemsize,
            layer_activations_per_token=KEPT_WIDTHS * widths * dtype.itemsize,
            logits_per_token=config.vocab_size * dtype.itemsize,
            can_share_prefixes=obstacle_to_sharing(config) is None,
        )

    def update(self, config: Config) -> int:
        """What the largest micro-batch needs, beyond the weights. A chat longer than `pass_tokens` is one by itself."""
        local = config.local
        chat = config.model.context_tokens or USUAL_CHAT_TOKENS
        top_layers = config.lora.top_layers if config.lora else None
        layers = min(self.layers, top_layers or self.layers)
        # For each token: what waits for the backward pass, and what the layer in hand needs.
        kept = layers * (self.hidden_per_token if local.gradient_checkpointing else self.layer_activations_per_token)
        in_hand = self.layer_activations_per_token * 3 // 2
        if not (local.share_prefixes and self.can_share_prefixes):
            # One chat at a time, with all its logits at once and two copies for their gradient. Half is trained.
            return _LOGITS + chat * (kept + in_hand) + chat // 2 * 3 * self.logits_per_token
        # The shared prefix waits for all of its micro-batches, with its keys and values and their gradients.
        prefix = local.pass_tokens * (kept + 2 * self.cache_per_token)
        return _LOGITS + prefix + max(local.pass_tokens, chat) * (kept + in_hand)


@dataclass(frozen=True)
class Training:
    """What a run asks of the card, beside its servers."""

    card: Card | None
    weights: int
    update: int
    # The longest chat, and all the chats that are in play at once.
    chat_tokens: int
    tokens_in_play: int
    may_sleep: bool


@dataclass(frozen=True)
class Division:
    # Bytes for each server's cache, and for all of that server.
    caches: Mapping[str, int]
    servers: Mapping[str, int]
    sleeps: bool
    # The most that the learner may take during an update.
    learner: int
    # That each cache holds.
    tokens: int

    def games_that_fit(self, longest_game: int) -> int:
        """With more in play, vLLM would evict live chats and compute them again. The average game is half played."""
        return min(max(2 * LONGEST_OVER_USUAL * self.tokens // longest_game, _FEWEST_GAMES), _MOST_GAMES)


def divide(usable: int, models: Mapping[str, Footprint], training: Training | None) -> Division:
    """Divide a card so that each server's cache holds as many tokens as the others.

    The servers sleep during updates if that spares them from evicting live chats.
    """
    held = training.weights + _LEARNER_OVERHEAD if training else 0
    update = training.update if training else 0
    fixed = sum(model.weights + _SERVER_OVERHEAD for model in models.values())
    per_token = sum(model.cache_per_token for model in models.values())

    both_fit = training is None or held + update + fixed + training.tokens_in_play * per_token <= usable
    sleeps = training is not None and training.may_sleep and not both_fit
    while_playing = held + fixed + (0 if sleeps else update)
    while_learning = held + update + _SERVER_OVERHEAD * len(models)
    one_chat = per_token * (training.chat_tokens if training else USUAL_CHAT_TOKENS)
    needed = max(while_playing + one_chat, while_learning)
    if needed > usable:
        raise BadInput(_too_small(needed, usable, models, training))

    tokens = (usable - while_playing) // per_token
    caches = {path: tokens * model.cache_per_token for path, model in models.items()}
    servers = {path: caches[path] + model.weights + _SERVER_OVERHEAD for path, model in models.items()}
    learner = usable - _SERVER_OVERHEAD * len(models) if sleeps else held + update
    return Division(caches, servers, sleeps, learner, tokens)


def _too_small(needed: int, usable: int, models: Mapping[str, Footprint], training: Training | None) -> str:
    remedies = ["raise local.gpu_memory_fraction", "use a smaller model"]
    if training:
        remedies = ["set local.gradient_checkpointing", "lower model.context_tokens or local.pass_tokens", *remedies]
        remedies += ["set auxiliary_model.path to null"] * (len(models) > 1)
        remedies += ["turn local.overlap off"] * (not training.may_sleep)
    return (
        f"The GPU is too small for {' and '.join(models)}: this needs about {needed / GIB:.1f} GiB, and "
        f"{usable / GIB:.1f} may be used. You can {', '.join(remedies)}, or serve it on another card (local.vllm_url)."
    )
