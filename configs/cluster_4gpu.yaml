# Qwen3-4B learns Town against its frozen self, on one node of 4 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
version: 1
backbone: trinity
run_dir: runs/cluster_4gpu
seed: 0

workflow_args:
  preset: mafia6
  trainable_target: town
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

model:
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 512
  context_tokens: 12288

auxiliary_model:
  path: null
  max_reply_tokens: 512
  context_tokens: 12288

lora: null

algorithm:
  group_size: 16
  batch_size: 8
  learning_rate: 1.0e-6
  total_steps: 400
  length_normalisation: true
  save_interval_steps: 100
  eval_interval_steps: 100

evaluation:
  games: 300

logging:
  games_per_step: 32

# One GPU samples for the policy and one for the auxiliary. The other two train.
cluster:
  node_num: 1
  gpu_per_node: 4
  games_per_engine: 32
