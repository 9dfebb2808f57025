# The model makes Town's votes, `coordinated` makes its other decisions, and Mafia is `random`. See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_votes

workflow_args:
  trainable_target: town
  decisions: [vote]
  delegate: coordinated

auxiliary_model:
  path: random

algorithm:
  group_size: 8
  batch_size: 48
  learning_rate: 3.0e-3
  # The win rate stays near 57% for some 30 steps. Without a strong bonus, the policy settles there.
  entropy_coefficient: 0.25
  total_steps: 100
  anneal_steps: 60
  save_interval_steps: 10
  eval_interval_steps: 20

evaluation:
  games: 200
  temperature: 0
  controls: [random, blind, coordinated]

logging:
  games_per_step: 96

local:
  concurrent_games: 384
