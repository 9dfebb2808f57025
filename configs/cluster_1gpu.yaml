# The smallest real Trinity run: Qwen3-0.6B with LoRA, where vLLM and verl share one card. See docs/cluster.md.
# It is for trying the route before renting more, and is too short to teach much.
extends: bases/cluster.yaml
run_dir: runs/cluster_1gpu

model:
  path: Qwen/Qwen3-0.6B
  thinking: false
  max_reply_tokens: 96
  context_tokens: 4096

# Town meets scripts that play to win, and its own disguises. Liars are few at first, or it would learn to trust nobody.
opponents:
  curriculum:
    - mix: { "mimic:self": 4, auxiliary: 1, assassin: 4, bluff: 1 }
      until_win_rate: 0.6
  mix: { "mimic:self": 3, "impostor:self": 1, auxiliary: 1, assassin: 3, bluff: 0.5, counterclaim: 1, framer: 0.5 }

# A frozen model knows no private code. A script would not do: it hears only what our patterns recognise.
partners:
  mix: { self: 7, auxiliary: 3 }

lora:
  rank: 16

algorithm:
  # 128 games a step and this rate are a first guess, and are untried.
  group_size: 8
  batch_size: 16
  learning_rate: 4.0e-5
  kl_coefficient: 0.03
  length_normalisation: false
  total_steps: 20
  save_interval_steps: 10
  eval_interval_steps: 10

evaluation:
  games: 32

cluster:
  node_num: 1
  gpu_per_node: 1
  games_per_engine: 32
