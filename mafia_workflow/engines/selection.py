"""What `local.engine` comes to on this machine."""

from importlib.util import find_spec

from mafia_workflow.config.schema import Local
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.errors import BadInput


def uses_vllm(settings: Local) -> bool:
    is_asked_for = settings.engine == "vllm" or settings.vllm_url is not None
    if settings.engine == "transformers" and settings.vllm_url:
        raise BadInput("local.vllm_url has no use with local.engine: transformers. Remove one of them.")
    if is_asked_for and settings.deterministic:
        raise BadInput("local.deterministic: vLLM's last bits depend on its batches. Use local.engine: transformers.")
    if is_asked_for:
        return True
    if settings.engine == "transformers" or settings.deterministic or find_spec("vllm") is None:
        return False
    import torch

    from mafia_workflow.engines.devices import pick_device

    device, dtype = pick_device(settings)
    # Its adapters need bfloat16, which cards before Ampere only emulate.
    return device.type == "cuda" and dtype is torch.bfloat16 and torch.cuda.is_bf16_supported(including_emulation=False)


def open_pool(settings: Local) -> EnginePool:
    """The imports wait until here: they take seconds, and controls need none of them."""
    if uses_vllm(settings):
        from mafia_workflow.engines.vllm.pool import VllmPool

        return VllmPool(settings)
    from mafia_workflow.engines.transformers.pool import TransformersPool

    return TransformersPool(settings)
