# Qwen2.5-7B learns the wolves of werewolf7 on 4 nodes of 8 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster_32gpu.yaml
run_dir: runs/cluster_werewolf7_wolves # on a disk that every node shares

workflow_args:
  preset: werewolf7
  trainable_target: werewolf

model:
  path: Qwen/Qwen2.5-7B-Instruct
