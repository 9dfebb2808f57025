# The smallest real Trinity run: Qwen3-0.6B with LoRA, where vLLM and verl share one card. See docs/cluster.md.
# It is for trying the route before renting more, and is too short to teach much.
version: 1
backbone: trinity
run_dir: runs/cluster_1gpu

workflow_args:
  preset: mafia6
  trainable_target: town
  prompt: chat
  answer: text
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

model:
  path: Qwen/Qwen3-0.6B
  thinking: false
  max_reply_tokens: 96
  context_tokens: 4096

auxiliary_model:
  path: random

lora:
  rank: 16

algorithm:
  group_size: 8
  batch_size: 4
  learning_rate: 1.0e-5
  total_steps: 20
  save_interval_steps: 10
  eval_interval_steps: 10

evaluation:
  games: 32

logging:
  games_per_step: 32

cluster:
  node_num: 1
  gpu_per_node: 1
  games_per_engine: 32
