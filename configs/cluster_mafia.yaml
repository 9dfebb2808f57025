# Qwen2.5-7B learns Mafia in mafia6 on 4 nodes of 8 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster_32gpu.yaml
run_dir: runs/cluster_mafia # on a disk that every node shares

workflow_args:
  trainable_target: mafia

model:
  path: Qwen/Qwen2.5-7B-Instruct

algorithm:
  kl_coefficient: 0.03
