# Qwen2.5-7B learns Mafia in mafia6 on 4 nodes of 8 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster_32gpu.yaml
run_dir: runs/cluster_mafia # on a disk that every node shares

workflow_args:
  trainable_target: mafia

model:
  path: Qwen/Qwen2.5-7B-Instruct

# `trusting` follows reports and accusations, and noise does not move it.
opponents:
  mix: { auxiliary: 3, trusting: 1 }

algorithm:
  kl_coefficient: 0.03
