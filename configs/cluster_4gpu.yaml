# Qwen3-4B learns Town in mafia6 on one node of 4 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster.yaml
run_dir: runs/cluster_4gpu

# Town meets scripts that play to win, and its own disguises. Liars are few at first, or it would learn to trust nobody.
opponents:
  curriculum:
    - mix: { "mimic:self": 4, auxiliary: 1, assassin: 4, bluff: 1, "mimic:auxiliary": 1 }
      until_win_rate: 0.6
  mix: { "mimic:self": 3, "impostor:self": 1, auxiliary: 1, assassin: 3, bluff: 0.5, counterclaim: 1, framer: 0.5, "mimic:auxiliary": 1 }

# A frozen model knows no private code. A script would not do: it hears only what our patterns recognise.
partners:
  mix: { self: 7, auxiliary: 3 }

algorithm:
  kl_coefficient: 0.03

# One GPU samples for the policy and one for its frozen self. The other two train.
cluster:
  node_num: 1
  gpu_per_node: 4
  games_per_engine: 32
