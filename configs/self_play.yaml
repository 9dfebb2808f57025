# One model plays both sides: half its groups against itself or its past, and half against four controls.
extends: bases/small_model.yaml
run_dir: runs/self_play

workflow_args:
  trainable_target: both
  # As Town the model votes and checks, and `coordinated` speaks. As Mafia it makes every decision.
  decisions: [vote, night]
  delegate: coordinated

auxiliary_model:
  path: random

opponents:
  mix: {self: 6, past: 4, random: 4, babble: 2, false_clear: 1, coordinated: 3}
  pool_size: 2

algorithm:
  group_size: 6
  batch_size: 20
  learning_rate: 2.0e-3
  listening_coefficient: 2.0
  entropy_coefficient: 0.02
  total_steps: 90
  anneal_steps: 45
  save_interval_steps: 15
  eval_interval_steps: 45

evaluation:
  games: 100
  temperature: 0
  league_games: 100

local:
  cache_mb: 6144
