"""What the settings come to on the machine that plays, where that could change a model's games."""

from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.engines.selection import uses_vllm
from mafia_workflow.workflow.specs import PlayerSpec


def runtime_of(spec: PlayerSpec, config: Config) -> dict[str, Any]:
    if spec.kind == "endpoint":
        return {"extra_body": config.hosted.extra_body}
    if spec.kind != "local":
        return {}
    from transformers import AutoConfig

    from mafia_workflow.engines.devices import pick_device
    from mafia_workflow.engines.pretrained import load
    from mafia_workflow.engines.transformers.layer_cache import cache_tokens
    from mafia_workflow.engines.transformers.tree_forward import FAMILIES

    local = config.local
    _, dtype = pick_device(local)
    if uses_vllm(local):
        return {"engine": "vllm", "dtype": str(dtype), "server": [local.vllm_url, *local.vllm_args]}
    model = load(AutoConfig, spec.model).get_text_config()
    # With no context_tokens, a cache smaller than the model's context is what shortens a history.
    context = spec.sampling.context_tokens
    if context is None and model.model_type in FAMILIES:
        context = min(model.max_position_embeddings, cache_tokens(model, local.cache_mb, dtype))
    return {"engine": "transformers", "dtype": str(dtype), "context_tokens": context}
