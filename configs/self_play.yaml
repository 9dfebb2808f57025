# One model plays both sides, against itself, its past and two controls. See docs/results.md.
version: 1
run_dir: runs/self_play

workflow_args:
  trainable_target: both
  decisions: [vote, night]
  delegate: [coordinated, random] # They speak for Town and for Mafia.
  prompt: compact
  answer: choice
  labels: relative
  prompt_file: configs/prompts/brief.yaml

rules:
  discussion_rounds: 1
  speech: claims

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  max_reply_tokens: 48

auxiliary_model:
  path: random

lora:
  rank: 8
  top_layers: 4

opponents:
  mix: {self: 2, past: 1, assassin: 1, coordinated: 1}
  pool_size: 2

algorithm:
  group_size: 8
  batch_size: 20
  learning_rate: 1.0e-3
  entropy_coefficient: 0.03
  total_steps: 45
  save_interval_steps: 15
  eval_interval_steps: 15

evaluation:
  games: 100
  league_games: 150

local:
  concurrent_games: 256
  cache_mb: 4096
  deterministic: false # The frozen layers then keep their cache from step to step.
