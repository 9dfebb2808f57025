"""Which of PEFT's adapters we can play: plain LoRA, on base weights that are as they were published."""

from collections.abc import Mapping
from typing import Any

# The other ways of starting an adapter, such as PiSSA and OLoRA, also change the base weights.
_HARMLESS_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal")
# Each setting with what it means when it is on.
_BEYOND_PLAIN_LORA = {
    "use_dora": "is a DoRA adapter",
    "use_qalora": "is a QA-LoRA adapter",
    "use_bdlora": "is a block-diagonal adapter",
    "alora_invocation_tokens": "is an activated LoRA",
    "arrow_config": "routes among several adapters",
    "kasa_config": "is a KaSA adapter",
    "monteclora_config": "is a MonteCLoRA adapter",
    "layer_replication": "repeats layers of its base",
    "modules_to_save": "replaces whole modules of its base",
    "trainable_token_indices": "replaces embeddings of its base",
    "lora_bias": "has biases of its own",
    "ensure_weight_tying": "is tied between the embeddings and the head",
}


def obstacle_to_playing(settings: Mapping[str, Any]) -> str | None:
    """From an adapter_config.json. It continues the words "The adapter"."""
    if (kind := settings.get("peft_type", "LORA")) != "LORA":
        return f"is of the type {kind}"
    for key, meaning in _BEYOND_PLAIN_LORA.items():
        if settings.get(key):
            return f"{meaning} ({key})"
    if (initialisation := settings.get("init_lora_weights", True)) not in _HARMLESS_INITIALISATIONS:
        return f"changed its base's weights as it began (init_lora_weights: {initialisation})"
    if settings.get("bias", "none") != "none":
        return "has trained its base's biases (bias)"
    if settings.get("revision") not in (None, "main"):
        return "is for another revision of its base (revision)"
    return None
