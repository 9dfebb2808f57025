"""Switches that keep our libraries from calling home. They must be set before those are imported."""

import os

QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "TINKER_TELEMETRY": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "WANDB_ERROR_REPORTING": "false",
    "GRADIO_ANALYTICS_ENABLED": "False",
    # transformers would fetch kernels from the Hub and run them, whenever a model enters training mode.
    "USE_HUB_KERNELS": "0",
    # transformers would ask the Hub to convert a model's weights.
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}


def silence() -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
