# Qwen3-4B learns Town on a Tinker service, with no GPU of your own. See docs/cluster.md.
# It has been run against SkyRL's Tinker-compatible server with a tiny model, and not against a hosted service.
version: 1
backbone: trinity
run_dir: runs/cluster_tinker
seed: 0

workflow_args:
  preset: mafia6
  trainable_target: town
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

model:
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 512
  context_tokens: 12288

auxiliary_model:
  path: null
  max_reply_tokens: 512
  context_tokens: 12288

lora:
  rank: 16

algorithm:
  group_size: 8
  batch_size: 8
  learning_rate: 2.0e-5
  total_steps: 100
  length_normalisation: true
  save_interval_steps: 25
  eval_interval_steps: 25

evaluation:
  games: 300

logging:
  games_per_step: 32

cluster:
  tinker: true
  tinker_url: null # null takes TINKER_BASE_URL. The key comes from TINKER_API_KEY.
  games_per_engine: 8
