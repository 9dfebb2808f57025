# One 24 GB card: Qwen3-1.7B plays Town against its frozen self, in free speech. See docs/gpu.md.
# It is sized on paper, and has not been run on a GPU.
version: 1
backbone: local
run_dir: runs/gpu_24gb
seed: 0

dataset:
  train: data/train.jsonl
  eval: data/eval.jsonl

workflow_args:
  preset: mafia6
  trainable_target: town
  prompt: chat
  answer: text
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

rules:
  speech: free

model:
  path: Qwen/Qwen3-1.7B
  thinking: false
  max_reply_tokens: 256
  context_tokens: 6144

auxiliary_model:
  path: null
  thinking: false
  max_reply_tokens: 256
  context_tokens: 6144

lora:
  rank: 16

algorithm:
  group_size: 8
  batch_size: 4
  learning_rate: 1.0e-5
  total_steps: 200
  save_interval_steps: 25
  eval_interval_steps: 50
  length_normalisation: true

evaluation:
  games: 300

logging:
  games_per_step: 8

local:
  device: cuda
  # vLLM sleeps while the learner runs.
  concurrent_games: 32
  # It is halved until it fits.
  pass_tokens: 8192
  gradient_checkpointing: true
  # For when vLLM is not installed.
  cache_mb: 8192
