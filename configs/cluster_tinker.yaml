# Qwen3.5-4B learns Town on a Tinker service, with no GPU of your own. See docs/cluster.md.
# It has been run against SkyRL's Tinker-compatible server with a tiny Qwen3, and not against a hosted service.
extends: bases/cluster.yaml
run_dir: runs/cluster_tinker

model:
  path: Qwen/Qwen3.5-4B
  thinking: false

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
  total_steps: 100
  save_interval_steps: 25
  eval_interval_steps: 25

cluster:
  tinker: true
  tinker_url: null # null takes TINKER_BASE_URL. The key comes from TINKER_API_KEY.
  games_per_engine: 8
