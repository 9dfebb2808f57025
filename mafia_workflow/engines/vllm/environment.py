"""The variables that every vLLM of ours starts with, as a server or inside Trinity."""

KERNEL_CHOICES = {
    # On CUDA, Qwen3 would get a newer runner, which can drop allowed tokens (vllm-project/vllm#46245).
    "VLLM_USE_V2_MODEL_RUNNER": "0",
    # On an H100, a mixture of experts would get FlashInfer's kernel, which needs a CUDA toolkit to compile.
    "VLLM_USE_FLASHINFER_MOE_FP16": "0",
    # On an H100, the warm-up would load DeepGEMM, which needs that toolkit too (vllm-project/vllm#41849).
    "VLLM_USE_DEEP_GEMM": "0",
}
