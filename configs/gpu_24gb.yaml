# One 24 GB card: Qwen3-1.7B learns Town in mafia6, in free speech. See docs/gpu.md.
# It is sized on paper, and has not been run on a GPU.
extends: gpu.yaml
run_dir: runs/gpu_24gb

model:
  path: Qwen/Qwen3-1.7B
  thinking: false
  max_reply_tokens: 256
  context_tokens: 6144

local:
  overlap: false # vLLM sleeps while the learner runs.
  cache_mb: 8192 # For when vLLM is not installed.
