# Qwen3-4B learns Town in mafia6 on one node of 4 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster.yaml
run_dir: runs/cluster_4gpu

# A Mafia that talks as Town does, and partners who know no code, so that only real play wins.
opponents:
  mix: { "mimic:self": 3, "impostor:self": 1, "mimic:auxiliary": 1 }

partners:
  mix: { self: 7, trusting: 3 }

algorithm:
  kl_coefficient: 0.03

# One GPU samples for the policy and one for its frozen self. The other two train.
cluster:
  node_num: 1
  gpu_per_node: 4
  games_per_engine: 32
