# Qwen3-4B learns Town in mafia6 on 4 nodes of 8 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster_32gpu.yaml
run_dir: runs/cluster # on a disk that every node shares

# A Mafia that talks as Town does, and partners who know no code, so that only real play wins.
opponents:
  mix: { "mimic:self": 3, "impostor:self": 1, "mimic:auxiliary": 2 }

partners:
  mix: { self: 7, trusting: 3 }

algorithm:
  kl_coefficient: 0.03
