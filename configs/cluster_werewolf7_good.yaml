# Qwen3-4B learns the good side of werewolf7 on 4 nodes of 8 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
version: 1
backbone: trinity
run_dir: runs/cluster_werewolf7_good # on a disk that every node shares
seed: 0

dataset:
  train: data/train.jsonl
  eval: data/eval.jsonl

workflow_args:
  preset: werewolf7
  trainable_target: good_guy
  prompt: chat
  answer: text
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

model:
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 1024
  context_tokens: 25600

auxiliary_model:
  path: Qwen/Qwen3-30B-A3B-Instruct-2507
  max_reply_tokens: 1024
  context_tokens: 25600

lora: null # All weights are tuned, as the rate assumes. For LoRA, set lora.rank and a higher rate.

algorithm:
  group_size: 32
  batch_size: 24
  learning_rate: 1.0e-6
  total_steps: 400
  clip_low: 0.2
  clip_high: 0.28
  kl_coefficient: 0.0
  length_normalisation: true
  save_interval_steps: 100
  eval_interval_steps: 100

evaluation:
  games: 300

logging:
  games_per_step: 32

# 16 GPUs sample for the policy and 8 for the auxiliary. The other 8 train.
cluster:
  node_num: 4
  gpu_per_node: 8
  policy_engines: 16
  auxiliary_engines: 4
  gpus_per_auxiliary_engine: 2
