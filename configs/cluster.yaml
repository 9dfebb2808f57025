# Qwen3-4B learns Town in mafia6 on 4 nodes of 8 GPUs. See docs/cluster.md.
# This file passes Trinity's validation, but has not been run on GPUs.
extends: bases/cluster_32gpu.yaml
run_dir: runs/cluster # on a disk that every node shares

# Town meets scripts that play to win, and its own disguises. Liars are few at first, or it would learn to trust nobody.
opponents:
  curriculum:
    - mix: { "mimic:self": 4, auxiliary: 1, assassin: 4, bluff: 1, "mimic:auxiliary": 2 }
      until_win_rate: 0.6
  mix: { "mimic:self": 3, "impostor:self": 1, auxiliary: 1, assassin: 3, bluff: 0.5, counterclaim: 1, framer: 0.5, "mimic:auxiliary": 2 }

# A frozen model knows no private code. A script would not do: it hears only what our patterns recognise.
partners:
  mix: { self: 7, auxiliary: 3 }

algorithm:
  kl_coefficient: 0.03
