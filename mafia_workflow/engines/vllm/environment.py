"""What every vLLM of ours starts with, as a server or inside Trinity."""

import os
import shutil
from pathlib import Path
from typing import Any

# What `--max-lora-rank` takes.
LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)

KERNEL_CHOICES = {
    # On CUDA, Qwen3 would get a newer runner, which can drop allowed tokens (vllm-project/vllm#46245).
    "VLLM_USE_V2_MODEL_RUNNER": "0",
    # On an H100, a mixture of experts would get FlashInfer's kernel, which needs a CUDA toolkit to compile.
    "VLLM_USE_FLASHINFER_MOE_FP16": "0",
    # On an H100, the warm-up would load DeepGEMM, which needs that toolkit too (vllm-project/vllm#41849).
    "VLLM_USE_DEEP_GEMM": "0",
}


def engine_arguments(model_config: Any) -> dict[str, str | bool]:
    """The arguments of vLLM's engine that depend on the model's config and on this machine."""
    arguments: dict[str, str | bool] = {}
    text_config = model_config.get_text_config()
    if text_config is not model_config:
        arguments["language_model_only"] = True  # A vision tower would only take memory.
    if has_cuda_toolkit():
        return arguments
    # FlashInfer compiles its kernels. vLLM picks it for Qwen3.5 on an H100, and for all attention on a B200.
    arguments["gdn_prefill_backend"] = "triton"
    if hasattr(text_config, "kv_lora_rank"):
        arguments["attention_backend"] = "TRITON_MLA"
    elif text_config.model_type.startswith("gemma"):  # FlashAttention lacks its mask for images.
        arguments["attention_backend"] = "TRITON_ATTN"
    else:
        arguments["attention_backend"] = "FLASH_ATTN"
    return arguments


def has_cuda_toolkit() -> bool:
    """Whether there is a compiler where FlashInfer looks for one."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(home, "bin/nvcc").is_file()
    return bool(shutil.which("nvcc")) or Path("/usr/local/cuda/bin/nvcc").is_file()
