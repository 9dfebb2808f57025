# One 80 GB card: Qwen3-4B plays Town against its frozen self, in free speech. See docs/gpu.md.
# It is sized on paper, and has not been run on a GPU.
version: 1
backbone: local
run_dir: runs/gpu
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
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 384
  context_tokens: 8192

auxiliary_model:
  path: null
  max_reply_tokens: 384
  context_tokens: 8192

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
  # vLLM and the learner both stay on the card, and the next step's games fill the tail of this one's.
  overlap: true
  concurrent_games: 32
  # It is halved until it fits.
  pass_tokens: 8192
  gradient_checkpointing: true
  # For when vLLM is not installed.
  cache_mb: 24576
